pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(strain_jinja STATIC ${sources})
target_link_libraries(strain_jinja PUBLIC strain_io PRIVATE strain_tokenizer PkgConfig::utf8proc)
