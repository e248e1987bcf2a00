#include <nlohmann/json.hpp>

#include "trainer/cli/commands.h"
#include "trainer/config/words.h"
#include "trainer/memory/advice.h"
#include "trainer/memory/margins.h"
#include "trainer/report/console.h"
#include "trainer/run/memory_estimate.h"

namespace strain {
namespace {

using nlohmann::ordered_json;

// What a run with some settings comes to, on the given machine.
struct Outcome {
  Scenario scenario;
  MemoryNeeds needs;  // after any splitting
  int64_t pass_size = 0;
  bool fits = false;
  bool splits = false;
};

class Report {
 public:
  Report(const PlanFlags& flags, const EstimatedRun& run) : flags_(flags), run_(run), model_(run.model) {
    MemorySizes sizes{.gpu_bytes = flags.gpu_memory_bytes.value_or(INT64_MAX)};
    if (flags.node_memory_bytes) sizes.host_bytes = *flags.node_memory_bytes / flags.ranks_per_node;
    fits_ = [sizes](const Scenario& scenario, const MemoryNeeds& needs) {
      return fits_sizes(needs, scenario, sizes);
    };
    chosen_ = outcome_of(choose(sizes));
    if (!has_limit()) return;
    if (const auto found = cheapest_fit(model_, run.request, fits_)) cheapest_ = outcome_of(*found);
  }

  ordered_json json() const {
    ordered_json all{{"parameters", chosen_.needs.parameter_count},
                     {"frozen_parameters", chosen_.needs.frozen_count},
                     {"world_size", flags_.world_size},
                     {"ranks_per_node", flags_.ranks_per_node},
                     {"device", on_gpu() ? "gpu" : "cpu"},
                     {"chosen", names_of(run_.request.open)}};
    all.update(json_of(chosen_));
    if (!has_limit()) return all;
    all["fits"] = chosen_.fits;
    all["splits"] = chosen_.splits;
    all["cheapest"] = cheapest_ ? json_of(*cheapest_) : ordered_json();
    return all;
  }

  void print(const Console& console) const {
    const Scenario& scenario = chosen_.scenario;
    const Settings& settings = scenario.settings;
    const MemoryNeeds& needs = chosen_.needs;
    const int64_t sequences = run_.sequences_per_example;
    console.say("model     {}, {}", parameter_text(needs.parameter_count, needs.frozen_count),
                name_of(settings.precision));
    console.say("ranks     {} on {}", scenario.ranks, on_gpu() ? "GPUs" : "CPUs");
    console.say("plan      {} ({})", plan_text(settings, layer_count(model_.dimensions)), reason_);
    console.say(
        "batch     {} examples ({} per micro-batch), each example of up to {}{}{} tokens",
        settings.batch.global_size, settings.batch.micro_size,
        sequences > 1 ? fmt::format("{} x ", sequences) : "", scenario.training.source.longest,
        scenario.training.target.longest > 0 ? fmt::format(" + {}", scenario.training.target.longest) : "");
    console.say("device    {} per rank: {} of state and {} of activations", size_text(needs.device_bytes()),
                size_text(needs.state_bytes), size_text(needs.device_bytes() - needs.state_bytes));
    console.say("host      {} per rank", size_text(needs.host_bytes));
    console.say("disk      {} per rank", size_text(needs.disk_bytes));
    console.say("ask for   {}", request(chosen_));
    if (!has_limit()) return;
    console.say("fits      {}", !chosen_.fits    ? "no"
                                : chosen_.splits ? "yes, by splitting the longest batches"
                                                 : "yes");
    if (!cheapest_) {
      if (!chosen_.fits)
        console.say("cheapest  no stage or offload fits: use more ranks, or shorter records");
    } else if (const std::string changes =
                   changes_between(model_, run_.request, cheapest_->scenario.settings);
               !changes.empty()) {
      console.say("cheapest  {}\n          {}", changes, request(*cheapest_));
    }
  }

 private:
  bool on_gpu() const { return run_.scenario.backend.on_gpu; }
  bool has_limit() const { return flags_.gpu_memory_bytes || flags_.node_memory_bytes; }

  // Also sets `reason_`.
  Settings choose(const MemorySizes& sizes) {
    const Settings& asked = run_.scenario.settings;
    if (names_of(run_.request.open).empty()) {
      reason_ = kAsGiven;
      return asked;
    }
    if (flags_.train.no_memory_check || !(on_gpu() ? flags_.gpu_memory_bytes : flags_.node_memory_bytes)) {
      reason_ = flags_.train.no_memory_check ? kUnchecked
                                             : fmt::format("give --{}_memory to see what a run would choose",
                                                           on_gpu() ? "gpu" : "node");
      return plan_without_limits(asked, run_.request.open);
    }
    const std::optional<Settings> fastest = fastest_plan(model_, run_.request, fits_);
    reason_ = fastest ? kFastest : kLeanest;
    return fastest ? *fastest : leanest_plan(model_, run_.request, usable_host_bytes(sizes, on_gpu()));
  }

  // A run splits its evaluation batches first, and then its micro-batches as far as it must.
  Outcome outcome_of(const Settings& settings) const {
    Scenario whole = run_.scenario;
    whole.settings = settings;
    const int64_t micro_size = settings.batch.micro_size;
    const auto with = [&](const MemoryNeeds& needs, int64_t pass_size, bool splits) {
      const bool fits = fits_(whole, needs);
      return Outcome{whole, needs, pass_size, fits, fits && splits};
    };
    const auto split_into = [&](int64_t records) {
      return with(needs_when_split(model_, run_.request, settings, records), records, /*splits=*/true);
    };
    Outcome unsplit = with(needs_of(model_, whole), micro_size, /*splits=*/false);
    if (unsplit.fits) return unsplit;
    Scenario evaluating_singly = whole;
    evaluating_singly.evaluation = run_.request.whole.evaluation;
    Outcome trained_whole = with(needs_of(model_, evaluating_singly), micro_size, /*splits=*/true);
    if (trained_whole.fits) return trained_whole;
    if (const Outcome least = split_into(1); !least.fits)
      return least.needs.device_bytes() < trained_whole.needs.device_bytes() ? least : trained_whole;
    int64_t fitting = 1;
    for (int64_t failing = micro_size; failing - fitting > 1;) {
      const int64_t middle = (fitting + failing) / 2;
      (split_into(middle).fits ? fitting : failing) = middle;
    }
    return split_into(fitting);
  }

  std::string mem_of(const Outcome& outcome) const {
    return mem_option(node_bytes(outcome.needs, on_gpu(), flags_.ranks_per_node));
  }

  std::string request(const Outcome& outcome) const {
    const int ranks = flags_.ranks_per_node;
    return fmt::format(
        "--mem={} for {} rank{} per node{}", mem_of(outcome), ranks, ranks == 1 ? "" : "s",
        on_gpu() ? ", and GPUs of " + size_text(gpu_bytes(outcome.needs, outcome.scenario)) : "");
  }

  ordered_json json_of(const Outcome& outcome) const {
    const Settings& settings = outcome.scenario.settings;
    const MemoryNeeds& needs = outcome.needs;
    const int64_t recomputed =
        std::min(settings.activations.recomputed_layers, layer_count(model_.dimensions));
    return {{"zero_stage", settings.zero.stage},
            {"zero_shard_size", settings.zero.shard_size.value_or(flags_.world_size)},
            {"precision", name_of(settings.precision)},
            {"offload_optimizer", config::name_of(settings.zero.optimizer)},
            {"offload_param", config::name_of(settings.zero.parameters)},
            {"gradient_checkpointing", recomputed > 0},
            {"recompute_layers", recomputed},
            {"activation_offloading", settings.activations.offload},
            {"micro_batch_size", settings.batch.micro_size},
            {"examples_per_pass", outcome.pass_size},
            {"gradient_accumulation_steps", settings.batch.accumulation},
            {"train_batch_size", settings.batch.global_size},
            {"device_bytes_per_rank", needs.device_bytes()},
            {"activation_bytes_per_rank", needs.device_bytes() - needs.state_bytes},
            {"host_bytes_per_rank", needs.host_bytes},
            {"disk_bytes_per_rank", needs.disk_bytes},
            {"mem", mem_of(outcome)}};
  }

  const PlanFlags& flags_;
  const EstimatedRun& run_;
  const Model& model_;
  PlanFits fits_;
  std::string reason_;
  Outcome chosen_;
  std::optional<Outcome> cheapest_;
};

}  // namespace

void plan(Job& job, const PlanFlags& flags) {
  const Console console(job);
  console.notes(flags.train.notes);
  const EstimatedRun run = estimate_run(job, flags);
  console.notes(run.scenario.settings.notes);
  const Report report(flags, run);
  flags.json ? console.say("{}", report.json().dump()) : report.print(console);
}

}  // namespace strain
