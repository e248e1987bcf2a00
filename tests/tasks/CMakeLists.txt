add_library(strain_test_task_folder STATIC task_folder.cpp)
target_link_libraries(strain_test_task_folder PUBLIC fmt::fmt nlohmann_json::nlohmann_json strain_test_support)
add_dependencies(strain_test_task_folder strain)

set(sources labels_test.cpp pairs_test.cpp reference_test.cpp)
if(STRAIN_MPI AND STRAIN_PMIX)
  list(APPEND sources trainers_test.cpp)
endif()
strain_test(tasks SOURCES ${sources} LIBRARIES strain_test_task_folder strain_pretrained)
