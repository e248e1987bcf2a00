# Installs the files that accompany the programs and their man pages, and defines the packages. The install components
# are "plugin" and "trainer".
include(Packages.cmake)
set(completions ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)

# Calls one of Install.cmake's functions at install time, when the prefix is known.
function(install_call component call)
  install(CODE "include([[${CMAKE_CURRENT_SOURCE_DIR}/Install.cmake]])\n${call}" COMPONENT ${component})
endfunction()

if(STRAIN_PLUGIN)
  install(FILES completion.bash DESTINATION ${completions} RENAME strainctl COMPONENT plugin)
endif()

if(TARGET spank_strain)
  install_call(plugin "install_template(plugstack.conf [[${CMAKE_INSTALL_DATADIR}/strain/plugstack.conf.d/strain.conf]]
    libdir [[${CMAKE_INSTALL_LIBDIR}]])")
  add_plugin_package()
endif()

if(STRAIN_TRAINER)
  string(REGEX MATCH "^[0-9]+\\.[0-9]+" torch_release ${LibTorch_VERSION})
  if(STRAIN_WITH_CUDA)
    string(REGEX REPLACE "^([0-9]+).*" " for CUDA \\1" torch_flavour ${CMAKE_CUDA_COMPILER_VERSION})
  endif()
  file(RELATIVE_PATH bin_to_libexec ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBEXECDIR})
  install_call(trainer "install_launcher(BUILT [[$<TARGET_FILE:strain>]]
    BINDIR [[${CMAKE_INSTALL_BINDIR}]] BIN_TO_LIBEXEC [[${bin_to_libexec}]]
    TORCH [[${LibTorch_FOLDER}]] RELEASE ${torch_release} FLAVOUR [[${torch_flavour}]]
    PROCESSOR ${CMAKE_SYSTEM_PROCESSOR} COMPILER_FOLDERS [[${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}]])")

  # The trainer looks for strain-wandb beside itself.
  file(RELATIVE_PATH wandb ${CMAKE_INSTALL_FULL_LIBEXECDIR} ${CMAKE_INSTALL_FULL_BINDIR}/strain-wandb)
  file(CREATE_LINK ${wandb} ${CMAKE_CURRENT_BINARY_DIR}/strain-wandb SYMBOLIC)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/strain-wandb DESTINATION ${CMAKE_INSTALL_LIBEXECDIR} COMPONENT trainer)
  file(CONFIGURE OUTPUT strain-wandb.1 CONTENT ".so man1/strain.1\n")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/strain-wandb.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT trainer)

  install(FILES completion.bash DESTINATION ${completions} RENAME strain COMPONENT trainer)
  install_call(trainer "install_template(module.lua
    [[${CMAKE_INSTALL_DATADIR}/strain/modulefiles/strain/${PROJECT_VERSION}.lua]]
    bindir [[${CMAKE_INSTALL_BINDIR}]] mandir [[${CMAKE_INSTALL_MANDIR}]] completions [[${completions}]])")
  add_trainer_package()
endif()
