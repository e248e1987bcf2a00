find_package(CLI11 REQUIRED)
pkg_check_modules(yaml_cpp REQUIRED IMPORTED_TARGET yaml-cpp)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_config STATIC ${sources})
target_link_libraries(strain_config PUBLIC strain_base strain_io strain_recipe PRIVATE CLI11::CLI11 PkgConfig::yaml_cpp)
# The parser runs once, and compiling CLI11 with optimization takes longer than the rest of this library.
set_source_files_properties(flags.cpp PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS "STRAIN_VERSION=\"${PROJECT_VERSION}\"")
