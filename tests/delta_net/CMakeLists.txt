strain_test(delta_rule SOURCES rule_test.cpp LIBRARIES strain_ops PkgConfig::Highway
  PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
strain_test(delta_model SOURCES model_test.cpp LIBRARIES strain_checkpoint strain_generate
  PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(TARGET strain_test_tiny_models)
  strain_test(delta_gpu SOURCES gpu_test.cpp ../memory/workspace.cpp LIBRARIES strain_test_tiny_models NEEDS dry_cuda dry_meter
    PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
  strain_test(delta_kernels SOURCES kernels_test.cpp LIBRARIES sanitized_kernels strain_kernels
    PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
endif()
