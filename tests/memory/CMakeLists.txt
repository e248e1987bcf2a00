# The tests use one thread, because on a busy machine a tiny model's threads mostly wait for each other.
strain_test(memory SOURCES choice_test.cpp experts_test.cpp families_test.cpp growth_test.cpp host_memory_test.cpp long_test.cpp
  offload_test.cpp peak_test.cpp plan_test.cpp ragged_test.cpp split_test.cpp workspace.cpp
  LIBRARIES strain_host_memory strain_base nlohmann_json::nlohmann_json NEEDS strain
  PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
if(STRAIN_WITH_CUDA)
  add_dependencies(memory_test dry_cuda)
  if(TARGET dry_pmix)
    add_dependencies(memory_test dry_pmix)
  endif()
endif()
