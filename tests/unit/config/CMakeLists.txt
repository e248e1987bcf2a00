strain_test(config
  SOURCES command.cpp config_file_test.cpp flags_test.cpp reference_test.cpp
    ${PROJECT_SOURCE_DIR}/trainer/zero/loss_scaler.cpp  # without the rest of the engine, which loads LibTorch
  LIBRARIES strain_config nlohmann_json::nlohmann_json)
