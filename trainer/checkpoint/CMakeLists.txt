find_package(ZLIB REQUIRED)
add_library(strain_manifest STATIC catalog.cpp checksums.cpp folder_lock.cpp housekeeping.cpp manifest.cpp pruner.cpp)
target_link_libraries(strain_manifest PUBLIC strain_io PRIVATE strain_config strain_runtime ZLIB::ZLIB)

add_library(strain_checkpoint STATIC export.cpp layout.cpp saver.cpp staged_checkpoint.cpp stored_state.cpp)
target_link_libraries(strain_checkpoint PUBLIC strain_manifest strain_wrapper strain_zero)
