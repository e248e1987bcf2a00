add_library(strain_metrics STATIC rouge.cpp stemmer.cpp translation_scores.cpp)
target_link_libraries(strain_metrics PRIVATE strain_io strain_tokenizer)
