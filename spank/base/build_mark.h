#pragma once

#include <array>
#include <cstdint>

namespace strain::spank {

// Records in the plugin's file which Slurm release it was built for. `strainctl check` cannot load the
// plugin, so it searches the file for these bytes.
struct BuildMark {
  std::array<char, 24> label{"spank_strain for Slurm:"};
  uint8_t major = 0;
  uint8_t minor = 0;
};

}  // namespace strain::spank
