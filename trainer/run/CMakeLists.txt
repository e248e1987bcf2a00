file(GLOB sources CONFIGURE_DEPENDS *.cpp folder/*.cpp reference/*.cpp saving/*.cpp)
add_library(strain_run STATIC ${sources})
target_link_libraries(strain_run
  PUBLIC strain_checkpoint strain_config strain_memory strain_pretrained strain_report
  PRIVATE strain_selftest ${CMAKE_DL_LIBS})
set_source_files_properties(run_record.cpp PROPERTIES COMPILE_DEFINITIONS
  "STRAIN_VERSION=\"${PROJECT_VERSION}\";STRAIN_LIBTORCH_VERSION=\"${LibTorch_VERSION}\"")
