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
  strain_test(dry_counts SOURCES dry_counts_test.cpp NEEDS dry_cuda dry_operators dry_pmix strain)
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

strain_test(gpu_kernels SOURCES kernels_test.cpp LIBRARIES sanitized_kernels strain_kernels
  PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(STRAIN_PMIX AND STRAIN_MPI)
  add_library(strain_test_tiny_models STATIC tiny_models.cpp)
  target_link_libraries(strain_test_tiny_models PUBLIC fmt::fmt nlohmann_json::nlohmann_json strain_test_support)
  add_dependencies(strain_test_tiny_models computing_cuda strain)
  strain_test(gpu_values SOURCES stand_in_test.cpp values_test.cpp LIBRARIES strain_test_tiny_models NEEDS dry_cuda forgetful)
  strain_test(gpu_alignment SOURCES alignment_test.cpp LIBRARIES strain_test_tiny_models NEEDS dry_cuda)
  strain_test(gpu_split SOURCES split_test.cpp LIBRARIES strain_test_tiny_models)
  strain_test(gpu_tasks SOURCES tasks_test.cpp LIBRARIES strain_test_task_folder strain_test_tiny_models)
  strain_test(gpu_determinism SOURCES determinism_test.cpp LIBRARIES strain_test_tiny_models)
  strain_test(slow_rank SOURCES slow_rank_test.cpp LIBRARIES strain_test_tiny_models)

  strain_test(gpu_check SOURCES gpu_check_test.cpp LIBRARIES strain_test_tiny_models)

  strain_rank_program(nccl_probe)
  target_link_libraries(nccl_probe PRIVATE strain::nccl)
  strain_test(stand_in_nccl SOURCES nccl_test.cpp NEEDS computing_cuda nccl_probe)
endif()

if(STRAIN_PMIX AND STRAIN_MPI AND STRAIN_PLUGIN)
  strain_rank_program(reduce_probe)
  target_link_libraries(reduce_probe PRIVATE strain_zero nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  strain_test(reduction SOURCES hybrid_test.cpp reduction_test.cpp LIBRARIES strain_test_cluster strain_test_tiny_models
    NEEDS reduce_probe spank_strain)
endif()
