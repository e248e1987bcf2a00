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

class Report {
 public:
  Report(const PlanFlags& flags, const Model& model, const Scenario& scenario, int64_t sequences_per_example)
      : flags_(flags),
        model_(model),
        scenario_(scenario),
        sequences_(sequences_per_example),
        needs_(needs_of(model, scenario)) {
    if (flags.gpu_memory_bytes) available_.gpu_bytes = usable_gpu_bytes(*flags.gpu_memory_bytes, scenario);
    available_.gpu_keeps_margin = true;
    if (flags.node_memory_bytes) {
      available_.host_bytes =
          usable_node_bytes(*flags.node_memory_bytes, scenario.backend.on_gpu, flags.ranks_per_node);
    }
    if (has_limit()) cheapest_ = cheapest_fit(model, scenario, available_);
  }

  ordered_json json() const {
    ordered_json all{{"parameters", needs_.parameter_count},
                     {"frozen_parameters", needs_.frozen_count},
                     {"world_size", flags_.world_size},
                     {"ranks_per_node", flags_.ranks_per_node},
                     {"device", on_gpu() ? "gpu" : "cpu"}};
    all.update(json_of(scenario_));
    if (!has_limit()) return all;
    all["fits"] = fits_whole() || fits_split();
    all["splits"] = fits_split();
    all["cheapest"] = cheapest_ ? json_of(*cheapest_) : ordered_json();
    return all;
  }

  void print(const Console& console) const {
    const Settings& settings = scenario_.settings;
    console.say("model     {}, {}", parameter_text(needs_.parameter_count, needs_.frozen_count),
                name_of(settings.precision));
    console.say("ranks     {} on {}, ZeRO stage {}, optimizer offload {}, parameter offload {}",
                scenario_.ranks, on_gpu() ? "GPUs" : "CPUs", config::stage_text(settings.zero),
                config::name_of(settings.zero.optimizer), config::name_of(settings.zero.parameters));
    console.say(
        "batch     {} examples ({} per micro-batch), each example of up to {}{}{} tokens{}",
        settings.batch.global_size, settings.batch.micro_size,
        sequences_ > 1 ? fmt::format("{} x ", sequences_) : "", scenario_.training.source.longest,
        scenario_.training.target.longest > 0 ? fmt::format(" + {}", scenario_.training.target.longest) : "",
        settings.activations.recomputed_layers > 0 ? ", with gradient checkpointing" : "");
    console.say("device    {} per rank: {} of state and {} of activations", size_text(needs_.device_bytes()),
                size_text(needs_.state_bytes), size_text(needs_.device_bytes() - needs_.state_bytes));
    console.say("host      {} per rank", size_text(needs_.host_bytes));
    console.say("disk      {} per rank", size_text(needs_.disk_bytes));
    console.say("ask for   {}", request(scenario_));
    if (!has_limit()) return;
    console.say("fits      {}", fits_whole()   ? "yes"
                                : fits_split() ? "yes, by splitting the longest batches"
                                               : "no");
    if (cheapest_) {
      console.say("cheapest  {}\n          {}", changes_between(settings, cheapest_->settings),
                  request(*cheapest_));
    } else if (!fits_split()) {
      console.say("cheapest  no stage or offload fits: use more ranks, or shorter records");
    }
  }

 private:
  bool on_gpu() const { return scenario_.backend.on_gpu; }
  bool fits_whole() const { return fits(needs_, on_gpu(), available_); }
  bool fits_split() const {
    return !fits_whole() &&
           fits(needs_of(model_, in_single_records(model_, scenario_, available_, sequences_)), on_gpu(),
                available_);
  }
  bool has_limit() const { return flags_.gpu_memory_bytes || flags_.node_memory_bytes; }

  std::string request(const Scenario& scenario) const {
    const MemoryNeeds needs = needs_of(model_, scenario);
    const int ranks = flags_.ranks_per_node;
    return fmt::format(
        "--mem={} for {} rank{} per node{}", mem_option(node_bytes(needs, scenario.backend.on_gpu, ranks)),
        ranks, ranks == 1 ? "" : "s",
        scenario.backend.on_gpu ? ", and GPUs of " + size_text(gpu_bytes(needs, scenario)) : "");
  }

  ordered_json json_of(const Scenario& scenario) const {
    const Settings& settings = scenario.settings;
    const MemoryNeeds needs = needs_of(model_, scenario);
    return {{"zero_stage", settings.zero.stage},
            {"zero_shard_size", settings.zero.shard_size.value_or(scenario.ranks)},
            {"precision", name_of(settings.precision)},
            {"offload_optimizer", config::name_of(settings.zero.optimizer)},
            {"offload_param", config::name_of(settings.zero.parameters)},
            {"gradient_checkpointing", settings.activations.recomputed_layers > 0},
            {"micro_batch_size", settings.batch.micro_size},
            {"gradient_accumulation_steps", settings.batch.accumulation},
            {"train_batch_size", settings.batch.global_size},
            {"device_bytes_per_rank", needs.device_bytes()},
            {"activation_bytes_per_rank", needs.device_bytes() - needs.state_bytes},
            {"host_bytes_per_rank", needs.host_bytes},
            {"disk_bytes_per_rank", needs.disk_bytes},
            {"mem", mem_option(node_bytes(needs, scenario.backend.on_gpu, flags_.ranks_per_node))}};
  }

  const PlanFlags& flags_;
  const Model& model_;
  const Scenario& scenario_;
  int64_t sequences_;  // in one example
  MemoryNeeds needs_;
  AvailableMemory available_;
  std::optional<Scenario> cheapest_;
};

}  // namespace

void plan(Job& job, const PlanFlags& flags) {
  const Console console(job);
  console.notes(flags.train.notes);
  const EstimatedRun run = estimate_run(job, flags);
  console.notes(run.scenario.settings.notes);
  const Report report(flags, run.model, run.scenario, run.sequences_per_example);
  flags.json ? console.say("{}", report.json().dump()) : report.print(console);
}

}  // namespace strain
