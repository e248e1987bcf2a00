# Programs that the tests start as ranks.
function(strain_rank_program name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE strain_runtime)
endfunction()

strain_rank_program(rank_probe)
strain_rank_program(huge_shards)
target_link_libraries(huge_shards PRIVATE strain_selftest)

if(STRAIN_PMIX AND STRAIN_MPI)
  strain_test(distributed SOURCES mpirun_test.cpp NEEDS huge_shards rank_probe strain)
  if(STRAIN_PLUGIN)
    target_sources(distributed_test PRIVATE slurm_test.cpp)
    target_link_libraries(distributed_test PRIVATE strain_test_cluster)
    add_dependencies(distributed_test spank_strain strainctl)

    strain_test(failure SOURCES failure_test.cpp LIBRARIES strain_test_cluster NEEDS rank_probe spank_strain)
    if(STRAIN_WITH_CUDA)
      add_library(stuck_nccl MODULE stuck_nccl.cpp)
      target_include_directories(stuck_nccl SYSTEM PRIVATE
        ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${STRAIN_NCCL_INCLUDE_DIR})
      set_target_properties(stuck_nccl PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
      target_sources(failure_test PRIVATE nccl_test.cpp)
      add_dependencies(failure_test dry_cuda strain stuck_nccl)
    endif()
  endif()
endif()
