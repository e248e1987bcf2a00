add_library(strain_data STATIC dataset.cpp records.cpp sampler.cpp summarization.cpp)
target_link_libraries(strain_data PUBLIC strain_text PRIVATE strain_io Threads::Threads)
target_sources(strain_data PRIVATE conversation.cpp messages.cpp)
