pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)

# The code that the plugin and strainctl share. It needs neither Slurm's headers nor its libraries. Its folders are
# listed from the lowest layer to the highest.
add_library(strain_launch STATIC
  base/environment.cpp base/text.cpp base/user_files.cpp
  placement/cpu_set.cpp placement/gpu_choice.cpp placement/gpu_view.cpp placement/grant.cpp placement/placement.cpp
  node/affinity.cpp node/discovery.cpp node/exchange.cpp node/gpu_survey.cpp node/network.cpp node/pci.cpp
  node/topology.cpp
  step/command_line.cpp step/handoff.cpp step/options.cpp step/program.cpp step/rendezvous.cpp step/secrets.cpp
  step/task.cpp step/variables.cpp
  watch/activity.cpp watch/collect.cpp watch/diagnosis.cpp watch/frames.cpp watch/nccl_ras.cpp watch/process_table.cpp
  watch/progress.cpp watch/ptrace_access.cpp watch/sampler.cpp watch/stacks.cpp watch/tool.cpp
  ending/hang_judge.cpp ending/watcher.cpp
  ending/channel.cpp ending/node_monitor.cpp ending/processes.cpp ending/reports.cpp ending/restart_link.cpp
  ending/step_monitor.cpp ending/step_signals.cpp ending/verdict.cpp
  usage/advice.cpp usage/figures.cpp usage/gpu_meter.cpp usage/json_report.cpp usage/nvml.cpp usage/process_meter.cpp
  usage/rank_meter.cpp usage/samplers.cpp usage/step_memory.cpp usage/step_usage.cpp usage/text_report.cpp
  usage/traffic_meter.cpp usage/units.cpp usage/usage_report.cpp)
target_link_libraries(strain_launch PUBLIC PkgConfig::HWLOC Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(strain_launch PUBLIC -fstack-protector-strong)
target_compile_definitions(strain_launch PUBLIC _GLIBCXX_ASSERTIONS)
target_link_options(strain_launch PUBLIC LINKER:-z,relro,-z,now,--as-needed)

add_library(strain_restart STATIC
  restart/history.cpp restart/node_pool.cpp restart/progress.cpp restart/slurmd_probe.cpp restart/srun_command.cpp
  restart/step_listener.cpp restart/step_reports.cpp)
target_link_libraries(strain_restart PUBLIC strain_launch)

add_executable(strainctl
  strainctl/run.cpp strainctl/run_job.cpp strainctl/run_signals.cpp strainctl/run_step.cpp
  strainctl/check.cpp strainctl/check_nodes.cpp strainctl/exec.cpp strainctl/main.cpp
  strainctl/map.cpp strainctl/plugstack.cpp strainctl/query_cache.cpp strainctl/shared_secrets.cpp
  strainctl/stacks.cpp
  strainctl/signal_relay.cpp strainctl/slurm_tools.cpp strainctl/supervisor.cpp)
target_link_libraries(strainctl PRIVATE strain_fabric strain_launch strain_restart)
set_source_files_properties(strainctl/main.cpp PROPERTIES COMPILE_DEFINITIONS STRAIN_VERSION="${PROJECT_VERSION}")
install(TARGETS strainctl COMPONENT plugin)
install(FILES ../man/strainctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 COMPONENT plugin)

find_path(SLURM_INCLUDE_DIR slurm/spank.h DOC "The folder that holds slurm/spank.h")
if(NOT SLURM_INCLUDE_DIR)
  message(WARNING "slurm/spank.h was not found, so only strainctl is built. For the plugin, install Slurm's "
                  "development package or add its prefix to CMAKE_PREFIX_PATH.")
  return()
endif()

add_library(spank_strain MODULE
  plugin/client.cpp plugin/controller.cpp plugin/entry.cpp plugin/interlock.cpp plugin/monitor_process.cpp
  plugin/pmix.cpp plugin/stepd.cpp)
target_include_directories(spank_strain SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(spank_strain PRIVATE strain_launch Threads::Threads ${CMAKE_DL_LIBS})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/plugin/exports.map)
target_link_options(spank_strain PRIVATE LINKER:--version-script=${exports})
set_target_properties(spank_strain PROPERTIES PREFIX "" LINK_DEPENDS ${exports})
install(TARGETS spank_strain LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/slurm COMPONENT plugin)
install(FILES ../man/spank_strain.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8 COMPONENT plugin)
