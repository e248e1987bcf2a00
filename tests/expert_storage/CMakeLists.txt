if(TARGET strain_test_tiny_models)
  strain_test(expert_storage SOURCES adapters_test.cpp folders_test.cpp memory_test.cpp ../memory/workspace.cpp
    LIBRARIES strain_test_tiny_models strain_formats NEEDS dry_cuda PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endif()
