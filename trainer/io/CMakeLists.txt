pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
add_library(strain_io STATIC file.cpp input_file.cpp json_file.cpp output_file.cpp text_reader.cpp unicode.cpp)
target_link_libraries(strain_io PUBLIC strain_base nlohmann_json::nlohmann_json PRIVATE PkgConfig::utf8proc)
