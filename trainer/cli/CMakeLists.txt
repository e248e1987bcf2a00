file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(strain ${sources})
target_link_libraries(strain PRIVATE strain_export strain_run strain_selftest)

# What users run is the launcher of packaging/, which supplies LibTorch.
install(TARGETS strain RUNTIME DESTINATION ${CMAKE_INSTALL_LIBEXECDIR} COMPONENT trainer)
install(FILES ${PROJECT_SOURCE_DIR}/man/strain.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT trainer)
install(FILES ${PROJECT_SOURCE_DIR}/man/strain-checkpoint.5 ${PROJECT_SOURCE_DIR}/man/strain-config.5
  DESTINATION ${CMAKE_INSTALL_MANDIR}/man5 COMPONENT trainer)
