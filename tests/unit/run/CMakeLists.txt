strain_test(run
  SOURCES ../config/command.cpp best_model_test.cpp chooser_test.cpp
    disk_space_test.cpp resume_test.cpp save_policy_test.cpp timeline_test.cpp training_test.cpp
  LIBRARIES strain_run)
