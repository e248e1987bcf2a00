strain_test(restart
  SOURCES rules_test.cpp steps_test.cpp
  LIBRARIES strain_restart strain_test_cluster
  NEEDS spank_strain strainctl)

if(STRAIN_TRAINER AND STRAIN_MPI AND STRAIN_PMIX)
  strain_test(restart_training SOURCES training_test.cpp LIBRARIES strain_test_cluster NEEDS spank_strain strainctl strain)
endif()
