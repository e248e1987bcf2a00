#include "trainer/memory/budget.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "trainer/memory/margins.h"

namespace strain {
namespace {

// Free memory differs a little from one start to the next, and another limit would split other steps and so
// change the rounding. A resumed run therefore keeps its old limit if that is within 1/20 of the new one.
constexpr int64_t kSameLimitDivisor = 20;

// Rounds down by up to 3%, so that runs of the same command usually get the same limit and split the same
// steps.
int64_t rounded_down(int64_t bytes) {
  const auto unit = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(bytes / 32, 1)));
  return bytes / unit * unit;
}

// Returns the limit on one pass's activations. It is never below what the scenario's own batches need,
// because those must run in any case.
int64_t pass_limit_of(const Model& model, const Scenario& scenario, const AvailableMemory& available) {
  const MemoryNeeds needs = needs_of(model, scenario);
  return std::max(needs.activation_bytes,
                  rounded_down(safe_pass_bytes(needs, scenario.backend.on_gpu, available)));
}

// Returns the limit `earlier`, which comes from the checkpoint, if it still suits the available memory.
std::optional<int64_t> resumed_limit(const Model& model, const Scenario& split,
                                     const AvailableMemory& available, int64_t earlier) {
  const int64_t limit = pass_limit_of(model, split, available);
  MemoryNeeds needs = needs_of(model, split);
  const bool is_close =
      earlier >= needs.activation_bytes && std::abs(earlier - limit) <= limit / kSameLimitDivisor;
  needs.activation_bytes = earlier;
  return is_close && fits(needs, split.backend.on_gpu, available) ? std::optional(earlier) : std::nullopt;
}

}  // namespace

Scenario unsplit_scenario(const Settings& settings, int ranks, const Backend& backend,
                          const TrainingSteps& steps, const HeldOutBatches& held_out) {
  const int groups = ranks / settings.activations.sequence_ranks;
  return {settings,
          ranks,
          backend,
          steps.data ? batch_bound(*steps.data, settings.batch.micro_size, groups) : BatchShape(),
          held_out.data ? batch_bound(*held_out.data, held_out.batch_size, groups) : BatchShape(),
          held_out.generation};
}

Scenario split_down_to(Scenario scenario, const BatchShape& record) {
  scenario.training = record;
  scenario.splits_steps = scenario.settings.batch.micro_size > 1;
  return scenario;
}

Scenario whole_or_split(const Model& model, const Scenario& whole, const Scenario& split,
                        const AvailableMemory& available) {
  const bool on_gpu = whole.backend.on_gpu;
  const MemoryNeeds for_whole = needs_of(model, whole), for_split = needs_of(model, split);
  if (!fits(for_split, on_gpu, available)) return whole;
  const auto bytes = [&](const MemoryNeeds& needs) {
    return on_gpu ? needs.device_bytes() : resident_bytes(needs, on_gpu);
  };
  return bytes(for_split) < bytes(for_whole) ? split : whole;
}

SplitDecision decide_splits(Job& job, const Model& model, const Scenario& whole,
                            const AvailableMemory& available, const TrainingSteps& steps,
                            const HeldOutBatches& held_out) {
  const BatchBytes to_train = [&](const BatchShape& batch) {
    return pass_bytes(model, whole, PassKind::kTraining, batch);
  };
  const BatchBytes to_evaluate = [&](const BatchShape& batch) {
    return evaluation_bytes(model, whole, batch);
  };
  SplitDecision decision{whole};
  Scenario& run = decision.scenario;
  const auto is_tight = [&] {
    return !fits_with_margin(needs_of(model, run), run.backend.on_gpu, available);
  };
  const auto split_run = [&] {
    if (decision.training_record.record < 0)
      decision.training_record = largest_record(job, *steps.data, to_train);
    return split_down_to(run, decision.training_record.shape);
  };

  // Evaluation batches are split first, because splitting them needs no extra memory.
  if (held_out.data && is_tight()) {
    decision.held_out_record = largest_record(job, *held_out.data, to_evaluate);
    run.evaluation = decision.held_out_record.shape;
  }
  if (steps.split_above_bytes > 0) {
    const Scenario split = split_run();
    if (const auto limit = resumed_limit(model, split, available, steps.split_above_bytes)) {
      run = split;
      decision.pass_limit_bytes = *limit;
      return decision;
    }
  }
  if (steps.data && is_tight())
    run.training =
        largest_micro_batch(job, model.dimensions, steps, whole.settings, to_train).value_or(whole.training);
  if (steps.data && is_tight()) run = whole_or_split(model, run, split_run(), available);
  decision.pass_limit_bytes = pass_limit_of(model, run, available);
  return decision;
}

MemoryBudget budget_of(const Model& model, const Scenario& whole, const SplitDecision& decision,
                       const AvailableMemory& available) {
  const Scenario& run = decision.scenario;
  const int64_t limit = decision.pass_limit_bytes;
  MemoryNeeds needs = needs_of(model, run);
  const auto predicate_for = [&](PassKind kind, const BatchShape& largest) -> BatchFits {
    const int64_t bytes = pass_bytes(model, run, kind, largest);
    needs.activation_bytes = std::max(needs.activation_bytes, std::min(bytes, limit));
    if (bytes <= limit) return {};
    return [&model, run, kind, limit](const BatchShape& batch) {
      return pass_bytes(model, run, kind, batch) <= limit;
    };
  };
  MemoryBudget budget{
      .training_fits = predicate_for(PassKind::kTraining, run.splits_steps ? whole.training : run.training),
      .scoring_fits = predicate_for(PassKind::kScoring, whole.evaluation),
      .generating_fits = predicate_for(PassKind::kGenerating, whole.evaluation)};
  if (budget.training_fits) budget.split_above_bytes = limit;
  budget.needs = needs;
  budget.spare_host_bytes = minus_margin(available.host_bytes) - resident_bytes(needs, run.backend.on_gpu);
  return budget;
}

}  // namespace strain
