strain_test(checkpoint_files SOURCES files_test.cpp LIBRARIES strain_manifest)

if(NOT STRAIN_MPI OR NOT STRAIN_PMIX)
  return()
endif()
add_library(faults MODULE faults.cpp)
set_target_properties(faults PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
target_link_libraries(faults PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_library(strain_test_runs STATIC runs.cpp)
target_link_libraries(strain_test_runs PUBLIC strain_manifest strain_test_support)
add_dependencies(strain_test_runs faults strain)

strain_test(checkpoint
  SOURCES divergence_test.cpp failure_test.cpp first_release_test.cpp folder_test.cpp loss_scale_test.cpp
    overwrite_test.cpp resume_test.cpp
  LIBRARIES strain_runtime strain_test_runs)
if(STRAIN_CURL)
  target_sources(checkpoint_test PRIVATE upload_test.cpp)
  target_link_libraries(checkpoint_test PRIVATE strain_test_servers)
endif()
if(STRAIN_PLUGIN)
  strain_test(checkpoint_cluster SOURCES campaign_test.cpp slurm_test.cpp
    LIBRARIES strain_test_cluster strain_test_runs NEEDS spank_strain)
endif()
