# cuDNN is LibTorch's own copy. Its frontend is only headers, which NVIDIA's Python package puts beside torch.
find_path(STRAIN_CUDNN_FRONTEND_INCLUDE_DIR cudnn_frontend.h HINTS ${LibTorch_FOLDER}/../include)
find_path(STRAIN_CUDNN_INCLUDE_DIR cudnn.h HINTS ${LibTorch_WHEELS_DIR}/cudnn/include)
find_library(STRAIN_CUDNN_LIBRARY libcudnn.so.9 HINTS ${LibTorch_WHEELS_DIR}/cudnn/lib)
get_filename_component(cuda_libraries ${STRAIN_CUDART_LIBRARY} DIRECTORY)
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
find_library(STRAIN_NVRTC_LIBRARY libnvrtc.so.${cuda_major} HINTS ${cuda_libraries} ${LibTorch_WHEELS_DIR}/cuda_nvrtc/lib)
find_path(STRAIN_NVRTC_INCLUDE_DIR nvrtc.h HINTS ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cuda_libraries}/../include)

set(headers ${STRAIN_CUDNN_FRONTEND_INCLUDE_DIR} ${STRAIN_CUDNN_INCLUDE_DIR} ${STRAIN_NVRTC_INCLUDE_DIR})
set(libraries ${STRAIN_CUDNN_LIBRARY} ${STRAIN_NVRTC_LIBRARY})
if("${headers};${libraries}" MATCHES "([A-Z_]+)-NOTFOUND")
  if(NOT STRAIN_CUDNN STREQUAL AUTO)
    message(FATAL_ERROR "${CMAKE_MATCH_1} was not found. Install nvidia-cudnn-frontend, set it, or give -DSTRAIN_CUDNN=OFF.")
  endif()
  message(STATUS "${CMAKE_MATCH_1} was not found: attention will be slower on Hopper GPUs")
  return()
endif()

add_library(strain_cudnn MODULE attention.cpp)
target_include_directories(strain_cudnn SYSTEM PRIVATE ${headers})
target_compile_definitions(strain_cudnn PRIVATE CUDNN_FRONTEND_SKIP_JSON_LIB)
target_link_libraries(strain_cudnn PRIVATE strain_base strain::cudart ${libraries})
set_target_properties(strain_cudnn PROPERTIES
  PREFIX "" OUTPUT_NAME cudnn LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/strain
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(strain_cuda_kernels strain_cudnn)
install(TARGETS strain_cudnn LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/strain COMPONENT trainer)
