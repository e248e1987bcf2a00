add_library(strain_generate STATIC decoding.cpp generate.cpp search.cpp)
target_link_libraries(strain_generate PUBLIC strain_models strain_zero)
