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
  Backend backend;
  BatchShape training;        // the largest of one pass; empty if the model is only evaluated
  BatchShape evaluation;      // likewise; empty if there is none
  Generation generation;      // for the evaluation's records
  bool splits_steps = false;  // into more micro-batches than the settings say
};

// The activations of one pass, outside the small pool. The scenario's own batches do not count.
int64_t pass_bytes(const Model& model, const Scenario& scenario, PassKind kind, const BatchShape& batch);

// The larger of scoring this batch, and of generating for it if the scenario does.
int64_t evaluation_bytes(const Model& model, const Scenario& scenario, const BatchShape& batch);

// Without a GPU, "device" memory is the host's too.
struct Needs {
  int64_t parameter_count = 0;
  int64_t state_bytes = 0;       // on the device throughout: weights, gradients and the optimizer's state
  int64_t activation_bytes = 0;  // on top of that, at the worst moment of a step, an evaluation or the export
  // ATen keeps a GPU's tensors of up to 1 MiB in a pool of their own, which short batches fill and which then
  // stays. They do not count in `activation_bytes`.
  int64_t small_pool_bytes = 0;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;

  int64_t device_bytes() const { return state_bytes + activation_bytes + small_pool_bytes; }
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
