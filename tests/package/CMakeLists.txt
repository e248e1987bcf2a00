if(NOT TARGET spank_strain OR NOT STRAIN_MPI OR NOT STRAIN_PMIX)
  return()
endif()
strain_test(package
  SOURCES admin_test.cpp installed.cpp launcher_test.cpp packages_test.cpp researcher_test.cpp shell_test.cpp
  LIBRARIES strain_test_cluster strain_test_training NEEDS rank_probe spank_strain strain strainctl)
set_source_files_properties(installed.cpp PROPERTIES COMPILE_DEFINITIONS "STRAIN_TORCH_FOLDER=\"${LibTorch_FOLDER}\"")
