add_library(strain_test_training STATIC training.cpp)
target_link_libraries(strain_test_training PUBLIC strain_test_support nlohmann_json::nlohmann_json)

if(STRAIN_MPI AND STRAIN_PMIX)
  strain_test(oracle SOURCES deepspeed_test.cpp ranks_test.cpp transformers_test.cpp
    LIBRARIES strain_test_training NEEDS strain PROPERTIES ${two_cores})
  if(STRAIN_PLUGIN)
    strain_test(main_job SOURCES dev_test.cpp main_job_test.cpp manual_test.cpp
      LIBRARIES strain_test_training strain_test_cluster NEEDS strain spank_strain PROPERTIES ${two_cores})
  endif()
endif()
