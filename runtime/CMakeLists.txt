# A library that needs only the error type and the element types links this in place of the runtime.
add_library(strain_base INTERFACE)
target_link_libraries(strain_base INTERFACE fmt::fmt)

add_library(strain_runtime STATIC
  communicator.cpp compute_timer.cpp device.cpp host_warnings.cpp job.cpp launcher.cpp rendezvous.cpp cuda/architectures.cpp
  host/host_device.cpp host/host_stream.cpp host/pages.cpp
  tcp/connection.cpp tcp/handshake.cpp tcp/rendezvous_server.cpp tcp/route.cpp tcp/tcp_job.cpp
  watchdog/diagnosis.cpp watchdog/election.cpp watchdog/progress_tracker.cpp watchdog/query.cpp
  watchdog/query_server.cpp watchdog/watchdog.cpp)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
target_link_libraries(strain_runtime PUBLIC strain_base Threads::Threads PRIVATE strain_fabric OpenSSL::Crypto ${CMAKE_DL_LIBS})

if(STRAIN_PMIX)
  pkg_check_modules(PMIx REQUIRED IMPORTED_TARGET pmix)
  target_sources(strain_runtime PRIVATE pmix/pmix_job.cpp)
  target_link_libraries(strain_runtime PRIVATE PkgConfig::PMIx)
else()
  target_sources(strain_runtime PRIVATE pmix/no_pmix.cpp)
endif()

if(STRAIN_MPI)
  find_package(MPI REQUIRED COMPONENTS C)
  target_sources(strain_runtime PRIVATE mpi/mpi_communicator.cpp mpi/mpi_world.cpp mpi/sum.cpp)
  # This file includes itself once for each instruction set.
  set_source_files_properties(mpi/sum.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(strain_runtime PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(strain_runtime PRIVATE MPI::MPI_C PkgConfig::Highway)
else()
  target_sources(strain_runtime PRIVATE mpi/no_mpi.cpp)
endif()

if(STRAIN_WITH_CUDA)
  target_sources(strain_runtime PRIVATE cuda/cuda_device.cpp cuda/cuda_stream.cpp cuda/cuda_timer.cpp nccl/group.cpp
    nccl/monitor.cpp nccl/nccl_communicator.cpp)
  # Its file-local names are the same as those in mpi/.
  set_source_files_properties(nccl/nccl_communicator.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_link_libraries(strain_runtime PUBLIC strain::cudart PRIVATE strain::nccl)
  list(JOIN STRAIN_LIBTORCH_ARCHITECTURES " " _theirs)
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " _ours)
  set_source_files_properties(cuda/cuda_device.cpp PROPERTIES COMPILE_DEFINITIONS
    "STRAIN_LIBTORCH_ARCHITECTURES=\"${_theirs}\";STRAIN_OWN_ARCHITECTURES=\"${_ours}\"")
else()
  target_sources(strain_runtime PRIVATE cuda/no_cuda.cpp nccl/no_nccl.cpp)
endif()

add_subdirectory(disk)
