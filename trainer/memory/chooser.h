// Settles the choices that the user has left open. These functions depend only on their arguments, so ranks
// that pass the same ones agree. docs/reference/memory.md gives the reasons for the rules.
#pragma once

#include <functional>
#include <optional>

#include "trainer/config/plan_choice.h"
#include "trainer/memory/needs.h"

namespace strain {

// `strain train` and `strain plan` give one of these as the reason for a plan.
inline constexpr const char* kFastest = "the fastest that fits";
inline constexpr const char* kLeanest = "the one that needs the least memory";
inline constexpr const char* kAsGiven = "as you set it";
inline constexpr const char* kUnchecked = "memory is not checked";

struct PlanRequest {
  // The run with its largest micro-batch. Splitting an evaluation costs nothing, so the evaluation batch need
  // be only one record.
  Scenario whole;
  OpenChoices open;
  BatchShape longest;  // the training record that needs the most memory
  BatchShape typical;  // a training record of the mean length
  int node_ranks = 1;  // the size of the largest equal groups of ranks that each lie within a node
};

// Tells whether a scenario with these needs fits the memory.
using PlanFits = std::function<bool(const Scenario&, const MemoryNeeds&)>;

// Returns the needs of a run that splits its micro-batches into passes of this many typical records.
MemoryNeeds needs_when_split(const Model& model, const PlanRequest& request, const Settings& settings,
                             int64_t records);

// Returns the fastest settings under which the run fits, perhaps by splitting its micro-batches, or nothing
// if there are none. It offloads only if nothing else fits, and to NVMe only if the user has put the
// optimizer there.
std::optional<Settings> fastest_plan(const Model& model, const PlanRequest& request, const PlanFits& fits);

// Returns the settings that need the least of the device's memory. On a GPU, it prefers those that need at
// most `host_bytes` of the host's.
Settings leanest_plan(const Model& model, const PlanRequest& request, int64_t host_bytes);

// Returns whether the run fits with these settings, if its micro-batches are split as far as they can be.
bool fits_somehow(const Model& model, const PlanRequest& request, const Settings& settings,
                  const PlanFits& fits);

// Returns the settings for a machine whose memory is not known. They save only what the user has asked for.
Settings plan_without_limits(const Settings& settings, const OpenChoices& open);

}  // namespace strain
