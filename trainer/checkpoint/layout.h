// Maps each unit's elements to their places in a checkpoint's files. The files do not depend on the number of
// ranks, the ZeRO stage or offloading. Those only decide which rank writes which bytes.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "trainer/pretrained/other_weights.h"
#include "trainer/zero/plan.h"
#include "trainer/zero/state.h"

namespace strain {

// Returns the start of the names of a state's files, such as "optimizer/exp_avg-".
std::string file_prefix(State state);

// The files of one unit, or of all units of an adapter. There is one for each State, and all have the same
// header and size.
struct StateFiles {
  std::array<std::string, kStates.size()> names;
  std::string header;
  int64_t bytes = 0;
};

// A unit's place in its files.
struct UnitPlace {
  size_t files = 0;       // an index into Layout::files
  bool is_first = false;  // it follows the header
  // These are this rank's elements, with offsets from the start of its slice. Without the padding between
  // them, they form one contiguous range of the file, which starts at `my_offset_bytes`.
  std::vector<ElementRange> mine;
  int64_t my_offset_bytes = 0;
};

// Frozen parameters are in no file. An adapter's master weights are the one file that PEFT reads.
struct Layout {
  // `slice` is Engine::slice(). Only the first rank needs `others`.
  Layout(std::span<const UnitSpec> specs, const Plan& plan, int slice, OtherWeights others = {});

  // Returns the total size of the units' files.
  int64_t bytes() const;

  std::vector<StateFiles> files;
  std::vector<UnitPlace> units;
  OtherWeights other_weights;  // the first rank copies these into a file of their own
  std::string index;           // the text of model.safetensors.index.json, or empty for an adapter
};

}  // namespace strain
