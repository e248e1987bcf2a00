if(NOT STRAIN_TRAINER)
  return()
endif()

add_executable(parts_bench parts_bench.cpp roof.cpp)
set_target_properties(parts_bench PROPERTIES UNITY_BUILD OFF)  # Highway has roof.cpp include itself.
target_link_libraries(parts_bench PRIVATE strain_kernels strain_runtime nlohmann_json::nlohmann_json PkgConfig::Highway)
set_target_properties(parts_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

if(NOT STRAIN_WITH_CUDA)
  return()
endif()
# torch's wheels bring CUPTI, the library through which profilers watch a GPU.
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
set(cupti ${LibTorch_WHEELS_DIR}/cu${cuda_major})
if(EXISTS ${cupti}/include/cupti.h)
  add_library(kernel_times MODULE kernel_times.cpp)
  target_include_directories(kernel_times SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cupti}/include)
  target_link_libraries(kernel_times PRIVATE ${cupti}/lib/libcupti.so.${cuda_major})
  set_target_properties(kernel_times PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()
