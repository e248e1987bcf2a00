if(NOT TARGET strain_test_tiny_models)
  return()
endif()
strain_test(long_sequences SOURCES recomputation_test.cpp sharing_test.cpp
  LIBRARIES strain_test_task_folder strain_test_tiny_models NEEDS dry_cuda)
