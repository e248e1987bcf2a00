#pragma once

#include <array>
#include <cstdint>

namespace strain::spank {

// The Slurm release that a plugin was built for. `strainctl check` cannot load the plugin, so it looks for
// these bytes in the file.
struct BuildMark {
  std::array<char, 24> label{"spank_strain for Slurm:"};
  uint8_t major = 0;
  uint8_t minor = 0;
};

}  // namespace strain::spank
