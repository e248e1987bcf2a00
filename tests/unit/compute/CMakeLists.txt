# OpenMP threads that spin starve each other when tests share the cores.
set(patient PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)
strain_test(kernels SOURCES kernels_test.cpp LIBRARIES strain_kernels PkgConfig::Highway ${patient})
strain_test(thin_product SOURCES thin_product_test.cpp LIBRARIES strain_kernels PkgConfig::Highway ${patient})
# It simulates 1,024 ranks. With the schedule's source in place of its library, it needs no LibTorch.
strain_test(reduction_schedule LIBRARIES strain_base
  SOURCES reduction_schedule_test.cpp ${PROJECT_SOURCE_DIR}/trainer/zero/reduction_schedule.cpp)
target_compile_options(reduction_schedule_test PRIVATE -O1)
strain_test(disk SOURCES disk_test.cpp LIBRARIES strain_disk)
# ops_test.cpp comes first in the batch, since LibTorch replaces the macro CHECK if it is included after Catch2.
strain_test(ops SOURCES ops_test.cpp kernel_check_test.cpp speed_test.cpp
  LIBRARIES strain_ops strain_selftest PkgConfig::Highway ${patient})
# ops_test.cpp replaces cpu::has_bf16_products(), to test both ways of multiplying bf16 on any processor.
target_link_options(ops_test PRIVATE LINKER:--wrap=_ZN6strain3cpu17has_bf16_productsEv)
strain_test(padding SOURCES padding_test.cpp LIBRARIES strain_ops strain_zero ${patient})

if(NOT STRAIN_MPI OR NOT STRAIN_PMIX)
  return()
endif()
# stress.cpp stands in for every call of make_worker_stream().
set(delay_streams LINKER:--wrap=_ZN6strain18make_worker_streamEv)
strain_test(engine SOURCES engine_test.cpp loss_test.cpp stress.cpp LIBRARIES strain_checkpoint strain_models ${patient})
target_link_options(engine_test PRIVATE ${delay_streams})

# The same tests, with the schedule and what runs on its streams compiled for ThreadSanitizer. A [full] test
# builds it. Whatever hands data over by an atomic must be among them, or the sanitizer misses the order.
pkg_check_modules(PMIx REQUIRED IMPORTED_TARGET pmix)
get_target_property(watched strain_zero SOURCES)
list(FILTER watched EXCLUDE REGEX cuda)
list(TRANSFORM watched PREPEND ${PROJECT_SOURCE_DIR}/trainer/zero/)
foreach(file runtime/communicator runtime/rendezvous runtime/host/host_stream runtime/pmix/pmix_job
             runtime/watchdog/query_server runtime/watchdog/watchdog trainer/kernels/cpu/norm trainer/kernels/cpu/rows
             trainer/kernels/cpu/shard)
  list(APPEND watched ${PROJECT_SOURCE_DIR}/${file}.cpp)
endforeach()
add_executable(engine_tsan EXCLUDE_FROM_ALL engine_test.cpp stress.cpp ${watched})
target_compile_definitions(engine_tsan PRIVATE HWY_COMPILE_ONLY_STATIC)
target_compile_options(engine_tsan PRIVATE -fsanitize=thread -g1)
# The libraries' batches hold these files too. The first definition wins.
target_link_options(engine_tsan PRIVATE -fsanitize=thread ${delay_streams} LINKER:--allow-multiple-definition)
target_link_libraries(engine_tsan PRIVATE
  strain_test_support strain_checkpoint strain_models PkgConfig::Highway PkgConfig::PMIx)
set_target_properties(engine_tsan PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)
