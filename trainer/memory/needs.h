// The memory that one rank needs for training, worked out without allocating any.
#pragma once

#include <string>

#include "trainer/config/settings.h"
#include "trainer/models/model.h"

namespace strain {

// All that decides it, besides the model.
struct Scenario {
  Settings settings;
  int ranks = 1;
  bool on_gpu = false;
  BatchShape training;    // with no more records than the settings' micro-batch
  BatchShape evaluation;  // empty if there is none
};

// Without a GPU, "device" memory is the host's too.
struct Needs {
  int64_t parameter_count = 0;
  int64_t state_bytes = 0;       // on the device throughout: weights, gradients and the optimizer's state
  int64_t activation_bytes = 0;  // on top of that, at the worst moment of a step, an evaluation or the export
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;

  int64_t device_bytes() const { return state_bytes + activation_bytes; }
};

Needs needs_of(const Model& model, const Scenario& scenario);

// What a rank may take beyond what its process has before training starts.
struct Room {
  int64_t gpu_bytes = INT64_MAX;
  int64_t host_bytes = INT64_MAX;
};

// What counts against the host's limit.
int64_t resident_bytes(const Needs& needs, bool on_gpu);

bool fits(const Needs& needs, bool on_gpu, const Room& room);

// For people: "640 MiB", "12.3 GiB".
std::string size_text(int64_t bytes);

}  // namespace strain
