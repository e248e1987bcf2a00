#include "trainer/run/saving/best_checkpoint.h"

#include "trainer/checkpoint/stored_state.h"
#include "trainer/run/saving/best_model.h"

namespace strain {
namespace {

std::filesystem::path checkpoint_in_output(const PreparedRun& run, int64_t step) {
  return std::filesystem::path(run.flags.output_dir) / checkpoint_name(step);
}

}  // namespace

void require_best_metric(const PreparedRun& run, const Evaluator* evaluator, Inference inference,
                         const MemoryBudget& budget) {
  const BestModelFlags& flags = run.flags.checkpoints.best;
  if (flags.metric.empty()) return;
  run.job.together([&] {
    if (evaluator == nullptr)
      throw Error("there are no held-out examples to choose the best model by. Add --validation_file.");
  });
  if (flags.metric == "loss") return;
  const Scores scores = evaluator->evaluate(inference, budget, /*example_count=*/1);
  run.job.together([&] { metric_of(scores, flags); });
}

std::optional<BestSoFar> resume_best(const PreparedRun& run) {
  const BestModelFlags& flags = run.flags.checkpoints.best;
  if (flags.metric.empty()) return std::nullopt;
  BestSoFar fresh{.criterion = describe_criterion(flags), .data = run.data.held_out_fingerprint};
  const std::optional<BestSoFar>& saved = run.start.best;
  if (!saved) return fresh;

  std::string cause;
  if (saved->criterion != fresh.criterion) {
    cause = "the best model was the one with " + saved->criterion;
  } else if (saved->data != fresh.data) {
    cause = "the held-out examples have changed";
  } else if (saved->checkpoint) {
    const std::filesystem::path folder = checkpoint_in_output(run, saved->checkpoint->step);
    if (!run.job.ask_first_rank([&] { return run.start_point.in_output && is_checkpoint(folder); }))
      cause = fmt::format("the best checkpoint, {}, is not in the output folder", folder.filename().string());
  }
  if (cause.empty()) return saved;
  Console(run.job).note(fmt::format("warning: {}, so only evaluations from step {} on count for {}", cause,
                                    run.start.totals.steps, fresh.criterion));
  return fresh;
}

void restore_master_weights(const PreparedRun& run, Engine& engine, int64_t step) {
  engine.parameters();  // this issues the rest of the last update, which must not come after the restore
  run.job.together([&] {
    const Checkpoint checkpoint =
        inspect_checkpoint(checkpoint_in_output(run, step), run.job.self().rank, run.job.self().size);
    if (checkpoint.damage) {
      throw Error(
          "{}, the best checkpoint, is damaged: {} Restore it, or move it away to go on without it, and "
          "run the same command again.",
          checkpoint.folder.string(), *checkpoint.damage);
    }
    // Nothing reads Adam's moments any more, so they stay as load_shard() clears them.
    StateSources sources;
    sources.fill([](const TensorSpec&, int64_t, std::span<float>) {});
    sources[index_of(State::kMaster)] = stored_state(checkpoint, State::kMaster, run.model().units);
    engine.restore(engine.counters(), sources);
  });
}

}  // namespace strain
