#include "trainer/run/memory_check.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/memory/advice.h"
#include "trainer/memory/margins.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

// Returns a text such as "512 + 128 tokens" or "2048 tokens in 9 packed sequences, the longest of 1200".
std::string record_length_text(const BatchShape& record) {
  if (record.target.tokens > 0)
    return fmt::format("{} + {} tokens", record.source.tokens, record.target.tokens);
  if (record.sequences == 1) return fmt::format("{} tokens", record.source.tokens);
  return fmt::format("{} tokens in {} packed sequences, the longest of {}", record.source.tokens,
                     record.sequences, record.source.longest);
}

// Puts the check's findings into words.
class MemoryMessages {
 public:
  MemoryMessages(const Model& model, const JobMemory& shared, const Scenario& whole, const OpenChoices& open,
                 int node_ranks)
      : model_(model),
        shared_(shared),
        whole_(whole),
        open_(open),
        on_gpu_(shared.backend.on_gpu),
        node_ranks_(node_ranks) {}

  bool fit(const Scenario& scenario) const {
    return fits(needs_of(model_, scenario), on_gpu_, shared_.available);
  }

  std::string refusal(const SplitDecision& decision, const TrainingSteps& steps,
                      const HeldOutBatches& held_out) const {
    const FoundRecord &trained = decision.training_record, &evaluated = decision.held_out_record;
    const bool in_training =
        trained.record >= 0 && pass_bytes(model_, whole_, PassKind::kTraining, trained.shape) >=
                                   evaluation_bytes(model_, whole_, evaluated.shape);
    const Scenario run =
        trained.record < 0 ? decision.scenario : split_down_to(decision.scenario, trained.shape);
    Scenario bare = run;
    bare.splits_steps = false;
    bare.training = BatchShape::of(steps.data ? 1 : 0, 1);
    bare.evaluation = {};
    if (!fit(bare)) return fmt::format("even with no records, {}. {}", shortfall(bare), remedy(run, ""));

    const FoundRecord& found = in_training ? trained : evaluated;
    const bool generates = !in_training && run.generation.tokens > 0;
    const char* flags = generates ? "--max_source_length, --generation_max_length or --num_beams"
                        : found.shape.target.tokens > 0 ? "--max_source_length or --max_target_length"
                                                        : "--max_seq_length";
    return fmt::format(
        "{}: this record of {} does not fit in memory, even in a pass of its own. To {} it, {}. {}",
        (in_training ? steps.data : held_out.data)->place(found.record), record_length_text(found.shape),
        in_training ? "train on" : "evaluate", shortfall(run),
        remedy(run, fmt::format("Lower {}, or remove the record. ", flags)));
  }

  // Returns an empty text if nothing is split.
  std::string splitting_note(const SplitDecision& decision, const MemoryBudget& budget) const {
    const bool evaluations = budget.scoring_fits || budget.generating_fits;
    if (!budget.splits_steps() && !evaluations) return {};
    const MemoryNeeds needs = needs_of(model_, decision.scenario);
    return fmt::format(
        "the longest {} are split into several passes, which changes results only by rounding: a rank's "
        "state "
        "takes {} and {}, so a pass may take {}",
        !evaluations            ? "micro-batches"
        : budget.splits_steps() ? "micro-batches and evaluation batches"
                                : "evaluation batches",
        size_text(needs.state_bytes + (on_gpu_ ? 0 : needs.host_bytes)),
        on_gpu_ ? shared_.gpu_text : shared_.host_text, size_text(decision.pass_limit_bytes));
  }

 private:
  bool exceeds_gpu(const MemoryNeeds& needs) const {
    return needs.device_bytes() > shared_.available.gpu_bytes;
  }

  std::string shortfall(const Scenario& scenario) const {
    const MemoryNeeds needs = needs_of(model_, scenario);
    if (exceeds_gpu(needs))
      return fmt::format("a rank needs {} on its GPU, and {}", size_text(needs.device_bytes()),
                         shared_.gpu_text);
    return fmt::format("a rank needs {} more of the host's memory, and {}",
                       size_text(resident_bytes(needs, on_gpu_)), shared_.host_text);
  }

  std::string remedy(const Scenario& scenario, std::string text) const {
    const PlanRequest request{scenario, open_, scenario.training, scenario.training, shared_.node_ranks};
    const auto within = [&](int64_t host_bytes) -> PlanFits {
      const AvailableMemory safe{minus_margin(shared_.available.gpu_bytes), minus_margin(host_bytes)};
      return [this, safe](const Scenario&, const MemoryNeeds& needs) { return fits(needs, on_gpu_, safe); };
    };
    const bool trains = scenario.training.sequences > 0, lacks_gpu = exceeds_gpu(needs_of(model_, scenario));
    const std::optional<Settings> offloaded =
        trains && lacks_gpu ? fastest_plan(model_, request, within(INT64_MAX)) : std::nullopt;
    if (!trains) {
      if (scenario.settings.precision == DType::kFp32) text += "With --bf16 it needs about half as much. ";
    } else if (const auto found = cheapest_fit(model_, request, within(shared_.available.host_bytes))) {
      text += fmt::format("It fits with {}. ", changes_between(model_, request, *found));
    } else if (!offloaded) {
      text += "No stage or offload fits: use more ranks or shorter records. ";
    }
    if (!lacks_gpu) text += more_host_memory(whole_, "no batch needs a split");
    if (offloaded) {
      Scenario roomy = scenario;
      roomy.settings = *offloaded;
      text += more_host_memory(roomy, "it fits by offloading to the host");
    }
    return text + "--no_memory_check starts regardless.";
  }

  std::string more_host_memory(const Scenario& scenario, const char* effect) const {
    if (shared_.host_limit_is_ulimit) return "Raise the ulimit if you can. ";
    return fmt::format("With --mem={} {}. ",
                       mem_option(node_bytes(needs_of(model_, scenario), on_gpu_, node_ranks_)), effect);
  }

  const Model& model_;
  const JobMemory& shared_;
  const Scenario& whole_;
  OpenChoices open_;
  bool on_gpu_;
  int node_ranks_;
};

}  // namespace

MemoryBudget check_memory(Job& job, const JobMemory& shared, const Model& model, const Settings& settings,
                          const TrainingSteps& steps, const HeldOutBatches& held_out, bool enforce,
                          const OpenChoices& open) {
  const Scenario whole = unsplit_scenario(settings, job.self().size, shared.backend, steps, held_out);
  if (!enforce) return budget_of(model, whole, {whole, /*pass_limit_bytes=*/INT64_MAX}, shared.available);

  const SplitDecision decision = decide_splits(job, model, whole, shared.available, steps, held_out);
  const MemoryMessages messages(model, shared, whole, open, job.self().local_size);
  job.together([&] {
    if (!messages.fit(decision.scenario)) throw Error("{}", messages.refusal(decision, steps, held_out));
  });
  MemoryBudget budget = budget_of(model, whole, decision, shared.available);
  if (const std::string note = messages.splitting_note(decision, budget); !note.empty())
    Console(job).note(note);
  return budget;
}

}  // namespace strain
