pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED libxxhash)
find_package(ZLIB REQUIRED)
add_library(strain_io STATIC
  digest.cpp file.cpp gzip.cpp input_file.cpp json_file.cpp links.cpp mapped_file.cpp output_file.cpp protobuf.cpp
  text_reader.cpp unicode.cpp)
target_include_directories(strain_io SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_link_libraries(strain_io PUBLIC strain_base nlohmann_json::nlohmann_json PRIVATE PkgConfig::utf8proc ZLIB::ZLIB)
