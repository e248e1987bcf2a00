# OpenMP threads that spin starve each other when tests share the cores.
strain_test(attention SOURCES variants.cpp values_test.cpp memory_test.cpp
  LIBRARIES strain_models PkgConfig::Highway ${CMAKE_DL_LIBS} PROPERTIES ENVIRONMENT OMP_NUM_THREADS=1)
if(STRAIN_WITH_CUDA)
  add_dependencies(attention_test computing_cuda dry_cuda)
endif()
