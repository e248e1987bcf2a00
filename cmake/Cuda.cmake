# Sets STRAIN_WITH_CUDA. If that is on, it also defines strain::cudart and strain::nccl. Both are the libraries that
# LibTorch itself loads, so a process never has two copies.
set(STRAIN_WITH_CUDA OFF)
if(STRAIN_CUDA)
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin)
  # Finding nvcc is not enough, because it may be a wrapper script for a toolkit that has been removed.
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --version RESULT_VARIABLE _status OUTPUT_QUIET ERROR_QUIET)
  if(_status EQUAL 0 AND LibTorch_torch_cuda_LIBRARY)
    set(STRAIN_WITH_CUDA ON)
  elseif(NOT STRAIN_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "STRAIN_CUDA=ON needs a working nvcc on the PATH and a LibTorch built with CUDA.")
  endif()
endif()
message(STATUS "GPU path: ${STRAIN_WITH_CUDA}")
if(NOT STRAIN_WITH_CUDA)
  return()
endif()

# LibTorch contains the nvcc flags that it was built with, as a string. Reading its GPU architectures from there needs
# neither Python nor a GPU.
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C grep --text --only-matching --max-count=1 --extended-regexp
          "arch=compute_[0-9a-z]+,code=[0-9a-z_]+" ${LibTorch_torch_cuda_LIBRARY}
  OUTPUT_VARIABLE _flags)
string(REGEX MATCHALL "code=[a-z]+_[0-9]+" STRAIN_LIBTORCH_ARCHITECTURES "${_flags}")
list(TRANSFORM STRAIN_LIBTORCH_ARCHITECTURES REPLACE "code=sm_([0-9]+)" "\\1-real")
list(TRANSFORM STRAIN_LIBTORCH_ARCHITECTURES REPLACE "code=compute_([0-9]+)" "\\1-virtual")
list(REMOVE_DUPLICATES STRAIN_LIBTORCH_ARCHITECTURES)

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE _known)
  set(CMAKE_CUDA_ARCHITECTURES "")
  foreach(_architecture IN LISTS STRAIN_LIBTORCH_ARCHITECTURES)
    string(REGEX MATCH "^[0-9]+" _number ${_architecture})
    if(_known MATCHES "sm_${_number}\n")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${_architecture})
    else()
      message(WARNING "LibTorch has code for sm_${_number}, which ${CMAKE_CUDA_COMPILER} cannot compile for.")
    endif()
  endforeach()
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES all-major)
  endif()
endif()
message(STATUS "GPU architectures: ${CMAKE_CUDA_ARCHITECTURES}")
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
