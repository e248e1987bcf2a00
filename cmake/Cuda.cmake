# Decides STRAIN_WITH_CUDA and, where it holds, defines strain::cudart and strain::nccl. Both are the
# copies that LibTorch itself loads, so a process never holds two.
set(STRAIN_WITH_CUDA OFF)
if(STRAIN_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER AND LibTorch_torch_cuda_LIBRARY)
    set(STRAIN_WITH_CUDA ON)
  elseif(NOT STRAIN_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "STRAIN_CUDA=ON needs nvcc on the PATH and a LibTorch built with CUDA.")
  endif()
endif()
message(STATUS "GPU path: ${STRAIN_WITH_CUDA}")
if(NOT STRAIN_WITH_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()
set(CMAKE_CUDA_STANDARD 17)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)
enable_language(CUDA)
# The toolkit's stub libraries must never reach an RPATH.
set(CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES "")

string(REGEX MATCH "^[0-9]+" _major ${CMAKE_CUDA_COMPILER_VERSION})
find_library(STRAIN_CUDART_LIBRARY libcudart.so.${_major} REQUIRED
  HINTS ${LibTorch_WHEELS_DIR}/cu${_major}/lib ${LibTorch_WHEELS_DIR}/cuda_runtime/lib
        ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib64)
find_library(STRAIN_NCCL_LIBRARY libnccl.so.2 REQUIRED HINTS ${LibTorch_WHEELS_DIR}/nccl/lib)
find_path(STRAIN_NCCL_INCLUDE_DIR nccl.h REQUIRED HINTS ${LibTorch_WHEELS_DIR}/nccl/include)

add_library(strain::cudart INTERFACE IMPORTED)
target_include_directories(strain::cudart INTERFACE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(strain::cudart INTERFACE ${STRAIN_CUDART_LIBRARY})

add_library(strain::nccl INTERFACE IMPORTED)
target_include_directories(strain::nccl INTERFACE ${STRAIN_NCCL_INCLUDE_DIR})
target_link_libraries(strain::nccl INTERFACE ${STRAIN_NCCL_LIBRARY} strain::cudart)
