add_library(strain_io STATIC file.cpp json_file.cpp)
target_link_libraries(strain_io PUBLIC strain_base nlohmann_json::nlohmann_json)
