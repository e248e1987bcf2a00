pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy)
strain_test(kernels SOURCES kernels_test.cpp LIBRARIES strain_kernels PkgConfig::Highway)
strain_test(compute
  SOURCES engine_test.cpp model_test.cpp ops_test.cpp
  LIBRARIES strain_checkpoint strain_hub strain_io strain_models strain_text PkgConfig::Highway)
