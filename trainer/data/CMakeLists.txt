add_library(strain_data STATIC
  collector.cpp conversation.cpp dataset.cpp loader.cpp messages.cpp recipe.cpp records.cpp sampler.cpp split.cpp
  tokenizing.cpp workers.cpp
  cache/token_cache.cpp cache/token_file.cpp cache/token_writer.cpp
  files/column_names.cpp files/file_list.cpp files/json_outline.cpp files/json_records.cpp files/parquet_records.cpp
  files/record_reader.cpp files/record_stream.cpp files/table_records.cpp files/table_rows.cpp
  tasks/columns.cpp tasks/grouping.cpp tasks/language.cpp tasks/objective.cpp tasks/sft.cpp tasks/summarization.cpp)
target_link_libraries(strain_data PUBLIC strain_text PRIVATE strain_io Threads::Threads ${CMAKE_DL_LIBS})

file(RELATIVE_PATH installed_modules ${CMAKE_INSTALL_FULL_LIBEXECDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/strain)
set_source_files_properties(files/parquet_records.cpp PROPERTIES
  COMPILE_DEFINITIONS "STRAIN_INSTALLED_MODULES=\"${installed_modules}\"")
set_source_files_properties(split.cpp PROPERTIES COMPILE_DEFINITIONS "STRAIN_VERSION=\"${PROJECT_VERSION}\"")

set(STRAIN_PARQUET AUTO CACHE STRING "Read Parquet files: ON, OFF, or AUTO for wherever Apache Arrow or pyarrow exists")
if(STRAIN_PARQUET)
  add_subdirectory(parquet)
endif()
