find_package(ZLIB REQUIRED)
add_library(strain_manifest STATIC catalog.cpp checksums.cpp guard.cpp housekeeping.cpp manifest.cpp pruner.cpp)
target_link_libraries(strain_manifest PUBLIC strain_io PRIVATE strain_runtime ZLIB::ZLIB)

add_library(strain_checkpoint STATIC draft.cpp export.cpp layout.cpp saver.cpp stored_state.cpp)
target_link_libraries(strain_checkpoint PUBLIC strain_manifest strain_weights strain_zero)
