add_library(strain_report STATIC
  console.cpp csv_files.cpp event_file.cpp example_text.cpp hardware.cpp log_file.cpp monitors.cpp progress.cpp records.cpp reporter.cpp
  results.cpp run_identity.cpp slow_ranks.cpp wandb.cpp)
target_link_libraries(strain_report PUBLIC strain_runtime PRIVATE strain_io strain_tokenizer)

configure_file(strain_wandb.py ${PROJECT_BINARY_DIR}/bin/strain-wandb COPYONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/strain-wandb TYPE BIN COMPONENT trainer)
