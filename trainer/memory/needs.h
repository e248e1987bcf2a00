// Estimates the memory that one rank needs, without allocating any.
#pragma once

#include <string>

#include "trainer/config/settings.h"
#include "trainer/models/model.h"

namespace strain {

// Everything besides the model that the estimate depends on.
struct Scenario {
  Settings settings;
  int ranks = 1;
  Backend backend;
  BatchShape training;        // the largest batch of a training pass; empty if nothing is trained
  BatchShape evaluation;      // the largest evaluation batch; empty if nothing is evaluated
  Generation generation;      // what is generated for each evaluation record
  bool splits_steps = false;  // whether a step may have more micro-batches than the settings say
};

// Returns the activation memory of one pass over `batch`, without the tensors in ATen's small pool. The
// scenario's own batch shapes are ignored.
int64_t pass_bytes(const Model& model, const Scenario& scenario, PassKind kind, const BatchShape& batch);

// Returns the activation memory for scoring this batch or for generating from it, whichever is larger.
int64_t evaluation_bytes(const Model& model, const Scenario& scenario, const BatchShape& batch);

// The estimate for one rank. In a run on the CPU, "device" memory is host memory too.
struct MemoryNeeds {
  int64_t parameter_count = 0;  // those that train
  int64_t frozen_count = 0;
  int64_t state_bytes = 0;       // the weights, gradients and optimizer state that stay on the device
  int64_t frozen_bytes = 0;      // the part of those that is frozen weights
  int64_t activation_bytes = 0;  // the peak on top of that, in a step, an evaluation or the export
  // ATen keeps GPU tensors of up to 1 MiB in a separate pool. Short batches fill that pool, and it never
  // shrinks. These bytes are not part of `activation_bytes`.
  int64_t small_pool_bytes = 0;
  int64_t host_bytes = 0;
  int64_t disk_bytes = 0;

  int64_t device_bytes() const { return state_bytes + activation_bytes + small_pool_bytes; }
};

MemoryNeeds needs_of(const Model& model, const Scenario& scenario);

// The memory that a rank may take, beyond what its process already uses before training starts.
struct AvailableMemory {
  int64_t gpu_bytes = INT64_MAX;
  int64_t host_bytes = INT64_MAX;
};

// Returns the bytes that count against the host's memory limit.
int64_t resident_bytes(const MemoryNeeds& needs, bool on_gpu);

bool fits(const MemoryNeeds& needs, bool on_gpu, const AvailableMemory& available);

// Returns a text such as "60.5M parameters" or "4.88M trainable and 134.5M frozen parameters".
std::string parameter_text(int64_t trainable, int64_t frozen);

// Formats a size for messages, such as "640 MiB" or "12.3 GiB".
std::string size_text(int64_t bytes);

}  // namespace strain
