# Writes a CPack configuration for each package. Use it with `cpack --config BUILD/packaging/NAME.cmake -G "DEB;RPM"`.

function(add_package name component)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR})
  configure_file(cpack.cmake.in ${name}.cmake @ONLY)
endfunction()

# Slurm loads only a plugin that was built for its own major release.
function(add_plugin_package)
  file(STRINGS ${SLURM_INCLUDE_DIR}/slurm/slurm_version.h line REGEX "define SLURM_VERSION_NUMBER")
  string(REGEX MATCH "0x[0-9a-fA-F]+" number "${line}")
  math(EXPR digits "(${number} >> 16) * 100 + (${number} >> 8 & 255)")
  math(EXPR next "${digits} + 1")
  string(REGEX REPLACE "(..)$" ".\\1" slurm ${digits})
  string(REGEX REPLACE "(..)$" ".\\1" next ${next})
  message(STATUS "The plugin is for Slurm ${slurm}")

  set(built_for slurm${slurm})
  set(summary "Slurm plugin that starts PyTorch and DeepSpeed ranks")
  set(description "With srun --deepspeed, each task gets its rank, the master's address and the
cores next to its GPU. Includes strainctl. To show where a hung rank is, it
needs py-spy on the job's PATH, which `pip install py-spy` provides.

This build is for Slurm ${slurm}. It does nothing until plugstack.conf lists it.")
  set(section admin)
  # Either Debian's or SchedMD's packages of Slurm satisfy this.
  set(deb_depends "slurm-wlm-basic-plugins (>= ${slurm}) | slurm-smd (>= ${slurm})"
                  "slurm-wlm-basic-plugins (<< ${next}) | slurm-smd (<< ${next})")
  list(JOIN deb_depends ", " deb_depends)
  set(rpm_requires "slurm >= ${slurm}, slurm < ${next}")
  add_package(strain-slurm plugin)
endfunction()

function(add_trainer_package)
  set(built_for torch${torch_release})
  set(summary "ZeRO trainer for language models")
  set(description "Trains Hugging Face models on one rank or many, from a DeepSpeed
configuration.

Each user supplies LibTorch ${torch_release}${torch_flavour}, usually as pip's torch.")
  set(section science)
  set(deb_suggests "python3, strain-slurm")
  add_package(strain trainer)
endfunction()
