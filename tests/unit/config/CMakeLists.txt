strain_test(config
  SOURCES command.cpp config_file_test.cpp flags_test.cpp mistakes_test.cpp reference_test.cpp suggestions_test.cpp
  LIBRARIES strain_config strain_tasks nlohmann_json::nlohmann_json)
