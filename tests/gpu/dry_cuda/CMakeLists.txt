function(stand_in name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${STRAIN_NCCL_INCLUDE_DIR})
  target_compile_options(${name} PRIVATE -O2)  # its time counts in the benchmarks
  set_target_properties(${name} PROPERTIES PREFIX "" UNITY_BUILD OFF
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
endfunction()

stand_in(dry_cuda cublas.cpp devices.cpp kernels.cpp ledger.cpp memory.cpp nccl.cpp streams.cpp trace.cpp)
# Under the driver's soname, so that dlopen("libcuda.so.1") finds it too once it is preloaded.
target_link_options(dry_cuda PRIVATE LINKER:-soname,libcuda.so.1)

stand_in(dry_aten aten.cpp)
target_link_libraries(dry_aten PRIVATE LibTorch::cpu)

stand_in(dry_meter meter.cpp)
target_link_libraries(dry_meter PRIVATE LibTorch::cpu)
add_dependencies(dry_cuda dry_meter)  # they are built as a pair

if(STRAIN_PMIX)
  stand_in(dry_pmix pmix.cpp)
  target_include_directories(dry_pmix SYSTEM PRIVATE ${PMIx_INCLUDE_DIRS})
endif()
