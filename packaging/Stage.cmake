# CPack runs this on the installed tree. It removes the build machine's paths, and adds the files that a package needs.
set(usr "${CPACK_TEMPORARY_DIRECTORY}/usr")

function(compress)
  execute_process(COMMAND gzip -9n ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

if(CPACK_PACKAGE_NAME STREQUAL strain)
  file(GLOB_RECURSE modules "${usr}/*.so")
  foreach(binary IN LISTS modules ITEMS "${usr}/libexec/strain")
    file(RPATH_REMOVE FILE "${binary}")
  endforeach()
  file(READ "${usr}/bin/strain" launcher)
  string(REGEX REPLACE "[^\n]*# as built\n" "" launcher "${launcher}")
  file(WRITE "${usr}/bin/strain" "${launcher}")
endif()

file(GLOB_RECURSE manuals "${usr}/share/man/*")
compress(${manuals})

set(docs "${usr}/share/doc/${CPACK_PACKAGE_NAME}")
file(GLOB pages "${CMAKE_CURRENT_LIST_DIR}/../docs/*")
file(COPY ${pages} DESTINATION "${docs}" NO_SOURCE_PERMISSIONS)

if(CPACK_GENERATOR STREQUAL DEB)
  file(COPY "${CMAKE_CURRENT_LIST_DIR}/copyright" DESTINATION "${docs}" NO_SOURCE_PERMISSIONS)
  string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
  file(WRITE "${docs}/changelog" "${CPACK_PACKAGE_NAME} (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
    "  * Built from the source tree, whose history lists the changes.\n\n -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")
  compress("${docs}/changelog")
else()
  file(COPY "${CMAKE_CURRENT_LIST_DIR}/../LICENSE" DESTINATION "${usr}/share/licenses/${CPACK_PACKAGE_NAME}"
    NO_SOURCE_PERMISSIONS)
endif()
# The permissions must not depend on the packager's umask.
execute_process(COMMAND chmod -R u=rwX,go=rX "${CPACK_TEMPORARY_DIRECTORY}" COMMAND_ERROR_IS_FATAL ANY)
