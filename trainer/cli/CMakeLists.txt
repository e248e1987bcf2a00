file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(strain ${sources})
target_link_libraries(strain PRIVATE
  strain_checkpoint strain_config strain_export strain_data strain_generate strain_remote strain_memory strain_models strain_report
  strain_run strain_selftest strain_tokenizer strain_zero ${CMAKE_DL_LIBS})
set_source_files_properties(run_record.cpp PROPERTIES COMPILE_DEFINITIONS
  "STRAIN_VERSION=\"${PROJECT_VERSION}\";STRAIN_LIBTORCH_VERSION=\"${LibTorch_VERSION}\"")

# What users run is the launcher of packaging/, which supplies LibTorch.
install(TARGETS strain RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR} COMPONENT trainer)
install(FILES ${PROJECT_SOURCE_DIR}/man/strain.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT trainer)
install(FILES ${PROJECT_SOURCE_DIR}/man/strain-checkpoint.5 ${PROJECT_SOURCE_DIR}/man/strain-config.5
  DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT trainer)
