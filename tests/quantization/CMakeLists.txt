set(patient PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
strain_test(four_bit SOURCES files_test.cpp values_test.cpp
  LIBRARIES strain_formats strain_kernels nlohmann_json::nlohmann_json PkgConfig::Highway ${patient})

if(STRAIN_WITH_CUDA)
  strain_test(gpu_four_bit SOURCES gpu_kernel_test.cpp LIBRARIES sanitized_kernels strain_kernels ${patient})
endif()

if(TARGET strain_test_tiny_models)
  strain_test(qlora SOURCES memory_test.cpp training_test.cpp ../memory/workspace.cpp
    LIBRARIES strain_test_tiny_models NEEDS dry_cuda PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
endif()
