strain_test(recipes
  SOURCES ../unit/config/command.cpp mixture_test.cpp public_recipes_test.cpp recipe_file_test.cpp trl_flags_test.cpp
  LIBRARIES strain_config strain_tasks nlohmann_json::nlohmann_json NEEDS strain)

strain_test(neftune SOURCES neftune_test.cpp LIBRARIES strain_ops)
if(TARGET strain_test_tiny_models)
  strain_test(gpu_neftune SOURCES gpu_neftune_test.cpp LIBRARIES strain_test_tiny_models)
endif()
