if(TARGET strain_test_tiny_models)
  strain_test(adapters SOURCES folders_test.cpp gpu_test.cpp peft_test.cpp LIBRARIES strain_test_tiny_models NEEDS dry_cuda)
endif()
