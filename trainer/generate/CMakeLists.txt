add_library(strain_progress_file STATIC progress_file.cpp)
target_link_libraries(strain_progress_file PRIVATE strain_io strain_report)

add_library(strain_generate STATIC decoding.cpp generate.cpp generator.cpp prompt_queue.cpp search.cpp)
target_link_libraries(strain_generate PUBLIC strain_models strain_progress_file strain_zero)
