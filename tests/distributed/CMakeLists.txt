# Programs that the tests start as ranks.
function(strain_rank_program name)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE strain_runtime)
endfunction()

strain_rank_program(rank_probe)
strain_rank_program(collective_bench)
strain_rank_program(huge_shards)
target_link_libraries(huge_shards PRIVATE strain_selftest)

if(STRAIN_PMIX AND STRAIN_MPI)
  strain_test(distributed SOURCES mpirun_test.cpp NEEDS huge_shards rank_probe strain)
  if(STRAIN_PLUGIN)
    target_sources(distributed_test PRIVATE slurm_test.cpp)
    target_link_libraries(distributed_test PRIVATE strain_test_cluster)
    add_dependencies(distributed_test spank_strain)
  endif()
endif()
