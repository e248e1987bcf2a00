file(GLOB sources CONFIGURE_DEPENDS *.cpp cache/*.cpp files/*.cpp columns/*.cpp)
list(FILTER sources EXCLUDE REGEX "/recipe.cpp$")
add_library(strain_recipe STATIC recipe.cpp)  # the only part that the flag parser links
add_library(strain_data STATIC ${sources})
target_link_libraries(strain_data PUBLIC strain_chat strain_recipe PRIVATE strain_io Threads::Threads ${CMAKE_DL_LIBS})

file(RELATIVE_PATH installed_modules ${CMAKE_INSTALL_FULL_LIBEXECDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/strain)
set_source_files_properties(files/arrow_records.cpp PROPERTIES
  COMPILE_DEFINITIONS "STRAIN_INSTALLED_MODULES=\"${installed_modules}\"")
set_source_files_properties(split.cpp PROPERTIES COMPILE_DEFINITIONS "STRAIN_VERSION=\"${PROJECT_VERSION}\"")

set(STRAIN_PARQUET AUTO CACHE STRING "Read Parquet and Arrow files: ON, OFF, or AUTO for wherever Apache Arrow exists")
if(STRAIN_PARQUET)
  add_subdirectory(parquet)
endif()
