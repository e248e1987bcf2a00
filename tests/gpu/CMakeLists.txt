if(NOT STRAIN_WITH_CUDA)
  return()
endif()
add_subdirectory(stand_in)

if(STRAIN_PMIX AND STRAIN_PLUGIN)
  strain_test(dry_run SOURCES dry_run_test.cpp LIBRARIES strain_test_cluster fmt::fmt nlohmann_json::nlohmann_json
    NEEDS dry_cuda dry_pmix rank_probe spank_strain strain)
endif()

if(TARGET strain_test_runs)
  strain_test(dry_checkpoint SOURCES checkpoint_test.cpp ordering.cpp LIBRARIES strain_test_runs NEEDS dry_aten dry_cuda)
endif()

if(STRAIN_PMIX)
  strain_test(schedule SOURCES ordering.cpp schedule_test.cpp LIBRARIES fmt::fmt NEEDS dry_aten dry_cuda dry_pmix strain)
  set_source_files_properties(ordering.cpp PROPERTIES COMPILE_OPTIONS -O1)
endif()

# The stand-in's cuBLAS by itself, beside the real cuBLASLt, which makes the descriptors.
get_filename_component(cuda_libraries ${STRAIN_CUDART_LIBRARY} DIRECTORY)
string(REGEX MATCH "^[0-9]+" cuda_major ${CMAKE_CUDA_COMPILER_VERSION})
find_library(STRAIN_CUBLAS_LT_LIBRARY libcublasLt.so.${cuda_major} REQUIRED
  HINTS ${cuda_libraries} ${LibTorch_WHEELS_DIR}/cublas/lib)
strain_test(cublas
  SOURCES cublas_test.cpp stand_in/api/cublas.cpp stand_in/api/cublas_lt.cpp stand_in/api/gemm.cpp stand_in/ledger.cpp
    stand_in/regions.cpp stand_in/trace.cpp
  LIBRARIES ${STRAIN_CUBLAS_LT_LIBRARY} ${CMAKE_DL_LIBS} strain::cudart)
set_target_properties(cublas_test PROPERTIES UNITY_BUILD OFF)
