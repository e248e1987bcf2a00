#include "trainer/run/planner.h"

#include <fmt/core.h>

#include "runtime/nccl/buffers.h"

namespace strain {
namespace {

// A rank's free memory, less what NCCL has yet to take.
AvailableMemory free_for(const Scenario& scenario, const JobMemory& memory, bool sets_nccl_aside) {
  AvailableMemory available = memory.available;
  if (sets_nccl_aside)
    available.gpu_bytes -= nccl_buffer_bytes(scenario.ranks, scenario.settings.zero.shard_size.has_value());
  return available;
}

// Returns the longest record, shrunk to the mean length.
BatchShape typical_record(const BatchShape& longest, const Extent& mean) {
  const auto shrunk = [](const BatchShape::Side& side, int64_t tokens) {
    return BatchShape::Side{tokens,
                            side.tokens > 0 ? (side.longest * tokens + side.tokens - 1) / side.tokens : 0};
  };
  return {std::min(longest.sequences, std::max<int64_t>(mean.source, 1)), shrunk(longest.source, mean.source),
          shrunk(longest.target, mean.target), longest.padded};
}

// Whether each micro-batch sends the model's weights or gradients between the nodes.
bool waits_for_network(const Settings& settings, int ranks, int node_ranks) {
  return !settings.zero.shard_size && node_ranks > 1 && node_ranks < ranks &&
         (settings.zero.stage == 3 || (settings.zero.stage == 2 && settings.batch.accumulation > 1));
}

}  // namespace

RunPlanner::RunPlanner(Job& job, const Model& model, AskedSettings asked, const TrainingSteps& steps,
                       const HeldOutBatches& held_out, std::optional<SavedPlan> earlier, bool is_checked)
    : job_(job),
      model_(model),
      asked_(std::move(asked)),
      grouped_(asked_),
      steps_(steps),
      held_out_(held_out),
      earlier_(std::move(earlier)),
      is_checked_(is_checked) {}

Settings RunPlanner::choose_groups(const JobMemory& memory) {
  if (asked_.open.shard_size && memory.node_ranks < job_.self().size)
    grouped_.settings.zero.shard_size =
        choose_for(asked_, memory, /*sets_nccl_aside=*/true).settings.zero.shard_size;
  grouped_.open.shard_size = false;
  return grouped_.settings;
}

ChosenPlan RunPlanner::choose(const JobMemory& memory) {
  ChosenPlan chosen = choose_for(grouped_, memory, /*sets_nccl_aside=*/false);
  int64_t& recomputed = chosen.settings.activations.recomputed_layers;
  recomputed = std::min(recomputed, layer_count(model_.dimensions));
  chosen.open = grouped_.open;
  chosen.saved = saved(chosen.settings, memory);
  if (earlier_settings(memory) && chosen.saved != *earlier_)
    chosen.notes.emplace_back("the checkpoint's plan no longer fits the memory, so strain has chosen anew");
  if (!is_checked_ || !memory.backend.on_gpu || asked_.open.shard_size ||
      !waits_for_network(chosen.settings, job_.self().size, memory.node_ranks))
    return chosen;
  Settings within_nodes = chosen.settings;
  within_nodes.zero.shard_size = memory.node_ranks;
  const Scenario scenario = request_for(within_nodes, {}, memory).whole;
  if (fits_sizes(needs_of(model_, scenario), scenario, memory.sizes)) {
    chosen.notes.push_back(fmt::format(
        "ZeRO stage {} over all ranks uses the network for every micro-batch. --zero_shard_size {} fits too, "
        "and uses it once a step",
        chosen.settings.zero.stage, memory.node_ranks));
  }
  return chosen;
}

ChosenPlan RunPlanner::choose_for(const AskedSettings& asked, const JobMemory& memory, bool sets_nccl_aside) {
  const Settings& settings = asked.settings;
  const OpenChoices& open = asked.open;
  const bool on_gpu = memory.backend.on_gpu;
  const PlanFits with_margin = [&](const Scenario& scenario, const MemoryNeeds& needs) {
    const AvailableMemory free = free_for(scenario, memory, sets_nccl_aside);
    return fits(needs, on_gpu, free) && fits_with_margin(needs, on_gpu, free);
  };
  // This is the test of `strain plan`. It is nearly always the stricter one, so the two commands agree, and
  // the choice does not follow small changes in the free memory.
  const PlanFits as_planned = [&](const Scenario& scenario, const MemoryNeeds& needs) {
    return fits_sizes(needs, scenario, memory.sizes) && with_margin(scenario, needs);
  };

  if (names_of(asked_.open).empty()) return {settings, kAsGiven};
  const std::optional<Settings> earlier = earlier_settings(memory);
  if (earlier && (open.shard_size || earlier->zero.shard_size == settings.zero.shard_size)) {
    const Settings kept = with_choice(settings, open, choice_of(*earlier));
    const auto fit = [&] { return fits_somehow(model_, request_for(kept, {}, memory), kept, with_margin); };
    if (is_checked_ && !fit()) search_records(memory);
    if (!is_checked_ || fit()) return {kept, "kept from the checkpoint"};
  }
  if (!is_checked_) return {plan_without_limits(settings, open), kUnchecked};

  // The records are searched only if the fastest plan of all might not fit.
  Scenario ideal = request_for(settings, open, memory).whole;
  ideal.settings =
      fastest_plan(model_, request_for(settings, open, memory), [](auto&&...) { return true; }).value();
  if (!as_planned(ideal, needs_of(model_, ideal))) search_records(memory);
  const PlanRequest request = request_for(settings, open, memory);
  for (const PlanFits& test : {as_planned, with_margin}) {
    if (const auto found = fastest_plan(model_, request, test)) return {*found, kFastest};
  }
  return {leanest_plan(model_, request, memory.available.host_bytes), kLeanest};
}

// Returns the checkpoint's plan, if it was made for the same ranks and the same demands of the user.
std::optional<Settings> RunPlanner::earlier_settings(const JobMemory& memory) const {
  if (!earlier_) return std::nullopt;
  const Settings settings = with_choice(asked_.settings, asked_.open, earlier_->choice);
  return saved(settings, memory) == *earlier_ ? std::optional(settings) : std::nullopt;
}

SavedPlan RunPlanner::saved(const Settings& settings, const JobMemory& memory) const {
  PlanChoice choice = choice_of(settings);
  choice.recomputed_layers = std::min(choice.recomputed_layers, layer_count(model_.dimensions));
  return {job_.self().size, memory.node_ranks, memory.backend.on_gpu, names_of(asked_.open), choice};
}

PlanRequest RunPlanner::request_for(const Settings& settings, const OpenChoices& open,
                                    const JobMemory& memory) const {
  const int ranks = job_.self().size;
  Scenario whole = unsplit_scenario(settings, ranks, memory.backend, steps_, held_out_);
  BatchShape longest = batch_bound(*steps_.data, /*batch_size=*/1, ranks);
  if (largest_) {
    whole.training = largest_->micro_batch;
    whole.evaluation = largest_->held_out_record;
    longest = largest_->record;
  }
  return {whole, open, longest, typical_record(longest, steps_.data->length_stats().mean), memory.node_ranks};
}

void RunPlanner::search_records(const JobMemory& memory) {
  if (largest_) return;
  const Scenario whole = request_for(asked_.settings, {}, memory).whole;
  const BatchBytes to_train = [&](const BatchShape& batch) {
    return pass_bytes(model_, whole, PassKind::kTraining, batch);
  };
  const BatchBytes to_evaluate = [&](const BatchShape& batch) {
    return evaluation_bytes(model_, whole, batch);
  };
  largest_ = Largest{
      largest_micro_batch(job_, model_.dimensions, steps_, asked_.settings, to_train)
          .value_or(whole.training),
      largest_record(job_, *steps_.data, to_train).shape,
      held_out_.data != nullptr ? largest_record(job_, *held_out_.data, to_evaluate).shape : BatchShape()};
}

}  // namespace strain
