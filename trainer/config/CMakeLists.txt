find_package(CLI11 REQUIRED)

add_library(strain_config STATIC
  arguments.cpp config_file.cpp flags.cpp foreign_options.cpp hjson.cpp key_report.cpp options.cpp resolve.cpp
  resolve_optimizer.cpp schedules.cpp words.cpp)
target_link_libraries(strain_config PUBLIC strain_base PRIVATE strain_io CLI11::CLI11)
# The parser runs once, and optimising CLI11 takes longer than all the rest of this library.
set_source_files_properties(flags.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS "STRAIN_VERSION=\"${PROJECT_VERSION}\"")
