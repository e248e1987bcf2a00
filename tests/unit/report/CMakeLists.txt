strain_test(report
  SOURCES ../config/command.cpp ../remote/loopback_server.cpp monitors_test.cpp options_test.cpp progress_test.cpp
    reported_run.cpp slow_ranks_test.cpp wandb_test.cpp
  LIBRARIES strain_config strain_report strain_tasks nlohmann_json::nlohmann_json)
