# CPack runs this on the finished package. It mistakes our loadable modules for shared libraries and adds scripts that
# call ldconfig to a .deb, so this removes those scripts.
if(CPACK_GENERATOR STREQUAL DEB)
  set(tree "${CPACK_TOPLEVEL_DIRECTORY}/unpacked")
  execute_process(COMMAND dpkg-deb --raw-extract "${CPACK_PACKAGE_FILES}" "${tree}" COMMAND_ERROR_IS_FATAL ANY)
  file(REMOVE "${tree}/DEBIAN/postinst" "${tree}/DEBIAN/postrm")
  execute_process(COMMAND dpkg-deb --root-owner-group -Zgzip --build "${tree}" "${CPACK_PACKAGE_FILES}"
    OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endif()
