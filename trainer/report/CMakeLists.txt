add_library(strain_report STATIC console.cpp progress.cpp records.cpp reporter.cpp)
target_link_libraries(strain_report PUBLIC strain_runtime PRIVATE strain_io)
