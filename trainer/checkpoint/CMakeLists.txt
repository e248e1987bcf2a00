find_package(ZLIB REQUIRED)
add_library(strain_manifest STATIC catalog.cpp checksums.cpp manifest.cpp)
target_link_libraries(strain_manifest PUBLIC strain_io PRIVATE ZLIB::ZLIB)

add_library(strain_checkpoint STATIC export.cpp load.cpp)
target_link_libraries(strain_checkpoint PUBLIC strain_manifest strain_tensors strain_zero)
