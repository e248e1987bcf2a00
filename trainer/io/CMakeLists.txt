pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd>=1.4)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(ZLIB REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_io STATIC ${sources})
target_include_directories(strain_io SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_link_libraries(strain_io
  PUBLIC strain_base nlohmann_json::nlohmann_json PRIVATE ICU::uc PkgConfig::utf8proc PkgConfig::zstd ZLIB::ZLIB)

file(RELATIVE_PATH installed_modules ${CMAKE_INSTALL_FULL_LIBEXECDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/strain)
set_source_files_properties(module.cpp PROPERTIES
  COMPILE_DEFINITIONS "STRAIN_INSTALLED_MODULES=\"${installed_modules}\"")
