#pragma once

#include <cstdint>

namespace strain {

inline constexpr int64_t kAllLayers = INT64_MAX;

// The ways in which a pass saves memory on its activations. None of them changes a result beyond rounding.
struct ActivationSettings {
  // The first this many layers keep only their input, and run again in the backward pass.
  int64_t recomputed_layers = 0;
  bool offload = false;    // those inputs wait on the host
  int sequence_ranks = 1;  // this many ranks share each micro-batch, and hold a part of its rows each

  bool operator==(const ActivationSettings&) const = default;
};

}  // namespace strain
