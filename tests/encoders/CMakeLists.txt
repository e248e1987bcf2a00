strain_test(encoders SOURCES encoders_test.cpp LIBRARIES strain_test_task_folder)
if(STRAIN_WITH_CUDA)
  add_dependencies(encoders_test computing_cuda)
endif()
