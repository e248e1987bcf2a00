strain_test(commands SOURCES preview_test.cpp settings_test.cpp LIBRARIES strain_config NEEDS strain)

if(TARGET strain_test_tiny_models)
  strain_test(tiny_runs SOURCES batch_inference_test.cpp best_checkpoint_test.cpp translation_test.cpp
    LIBRARIES strain_formats strain_test_tiny_models NEEDS dry_cuda)
endif()

if(NOT STRAIN_MPI OR NOT STRAIN_PMIX OR NOT STRAIN_PLUGIN)
  return()
endif()
strain_test(runs SOURCES commands_test.cpp reference_runs_test.cpp
  LIBRARIES strain_test_cluster strain_test_training fmt::fmt NEEDS spank_strain strain PROPERTIES ${two_cores})
if(STRAIN_WITH_CUDA)
  add_dependencies(runs_test dry_cuda dry_pmix)
endif()
