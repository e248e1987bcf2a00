// Where a unit's elements lie in a checkpoint's files. The files are the same whatever the ranks, the stage
// and the offload; only who writes which bytes differs.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "trainer/zero/plan.h"
#include "trainer/zero/state.h"

namespace strain {

// How the names of a state's files begin.
std::string file_prefix(State state);

// Each State has one such file for the unit.
struct UnitFiles {
  std::array<std::string, kStates.size()> names;
  std::string header;
  int64_t bytes = 0;
  // This rank's elements, with offsets from the start of its shard. Without the gaps between them, they are
  // one range of the file.
  std::vector<Stretch> mine;
  int64_t my_offset_bytes = 0;
};

struct Layout {
  Layout(std::span<const UnitSpec> specs, const Plan& plan, int rank);

  // Of all the tensors' files.
  int64_t bytes() const;

  std::vector<UnitFiles> units;
  std::string index;  // the text of model.safetensors.index.json
};

}  // namespace strain
