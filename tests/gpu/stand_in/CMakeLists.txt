set(cuda_headers ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${STRAIN_NCCL_INCLUDE_DIR})

# stand_in(NAME SOURCES...) makes tests/lib/NAME.so, for LD_PRELOAD.
function(stand_in name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${STRAIN_NCCL_INCLUDE_DIR})
  target_compile_options(${name} PRIVATE -O2)  # its time counts in the benchmarks
  set_target_properties(${name} PROPERTIES PREFIX "" UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
endfunction()

add_library(stand_in_api OBJECT ledger.cpp model.cpp network.cpp regions.cpp trace.cpp
  api/cublas.cpp api/cublas_lt.cpp api/gemm.cpp
  api/devices.cpp api/kernels.cpp api/memory.cpp api/nccl.cpp api/nccl_buffers.cpp
  api/own_kernels.cpp api/streams.cpp api/tensor_maps.cpp)
target_include_directories(stand_in_api SYSTEM PUBLIC ${cuda_headers})
target_compile_options(stand_in_api PRIVATE -O2)
set_target_properties(stand_in_api PROPERTIES UNITY_BUILD OFF)
# Under the driver's soname, so that dlopen("libcuda.so.1") finds the stand-in too once it is preloaded.
target_link_options(stand_in_api INTERFACE LINKER:-soname,libcuda.so.1)

stand_in(dry_cuda dry/device.cpp dry/network.cpp dry/read_back.cpp)
target_link_libraries(dry_cuda PRIVATE stand_in_api)

add_subdirectory(computing)
stand_in(forgetful forgetful.cpp)

stand_in(dry_aten trace_aten.cpp)
target_link_libraries(dry_aten PRIVATE LibTorch::cpu)

stand_in(dry_operators trace_operators.cpp)
target_link_libraries(dry_operators PRIVATE LibTorch::cpu)

stand_in(dry_meter meter.cpp)
target_link_libraries(dry_meter PRIVATE LibTorch::cpu)
target_link_options(dry_meter PRIVATE LINKER:--as-needed)  # it needs only c10, and shells load it too
add_dependencies(dry_cuda dry_meter)  # they are built as a pair

if(STRAIN_PMIX)
  stand_in(dry_pmix pmix.cpp)
  target_include_directories(dry_pmix SYSTEM PRIVATE ${PMIx_INCLUDE_DIRS})
endif()
