#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/cli/blueprint.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/evaluation.h"
#include "trainer/cli/locate.h"
#include "trainer/config/resolve.h"
#include "trainer/config/words.h"
#include "trainer/memory/advice.h"
#include "trainer/memory/request.h"
#include "trainer/ops/private_operators.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

using nlohmann::ordered_json;

struct PlannedModel {
  Model model;
  Generation generation;  // in an evaluation
};

// The weights are never fetched, but have their say where they are at hand. The tokenizer is needed only
// where the flags may have made it larger than the configuration knows.
PlannedModel read_model(Job& job, const TrainFlags& train) {
  const ModelFlags& flags = train.model;
  Commits commits;
  ModelPaths files{locate_config(job, flags, commits)};
  const std::filesystem::path folder = files.config.parent_path();
  const bool has_config = !files.config.empty();
  std::optional<TensorReader> weights;
  if (has_config && flags.config_name.empty() && has_weights(folder)) weights.emplace(folder);

  std::optional<Tokenizer> tokenizer;
  const NewTokens added = new_tokens(flags);
  const bool adds = !added.pad_token.empty() || !added.special_tokens.empty() || !added.tokens.empty();
  const auto at_hand = [&](const char* name) { return has_config && exists(folder / name); };
  if (adds || !flags.tokenizer_name.empty() ||
      (added.fills_missing_roles && std::ranges::any_of(kVocabularyFiles, at_hand))) {
    if ((flags.tokenizer_name + flags.model_name_or_path).empty())
      throw Error("tokens can only be added to a tokenizer. Give --tokenizer_name.");
    files.tokenizer = locate_tokenizer(job, flags, commits);
    tokenizer.emplace(files.tokenizer, added);
  }
  const Blueprint blueprint = make_blueprint(
      files, flags, train.data.recipe.task, weights ? &*weights : nullptr, tokenizer ? &*tokenizer : nullptr);
  const auto choices = summary_choices(train.data.recipe, train.evaluation);
  if (!choices) return {blueprint.model};
  const std::optional<Fields> generation = has_config ? generation_config(folder) : std::nullopt;
  return {blueprint.model,
          most_generated(resolve_decoding(*choices, blueprint.config, generation ? &*generation : nullptr,
                                          blueprint.model.dimensions.vocabulary))};
}

// With no data to look at, the worst case: records of about the greatest length, with padding.
Scenario scenario_of(const PlanFlags& flags, const PlannedModel& planned) {
  const Model& model = planned.model;
  const TrainFlags& train = flags.train;
  const Recipe& recipe = train.data.recipe;
  const auto full = [&](int64_t records, int64_t target_length) {
    if (model.objective == Objective::kSeq2Seq)
      return BatchShape::up_to(records, recipe.max_source_length, target_length);
    return BatchShape::up_to(records, sequence_length(recipe, model.positions, std::nullopt));
  };
  const Settings settings = resolve_settings(train.engine, flags.world_size);
  ops::allow_flash_attention(true);  // the plan is for GPUs of compute capability 8.0 or later
  return {settings,
          flags.world_size,
          backend_for(model.dimensions, settings.precision, !train.model.use_cpu),
          full(settings.batch.micro_size, recipe.max_target_length),
          full(train.data.holds_out() ? train.evaluation.per_device_eval_batch_size : 0,
               recipe.val_max_target_length.value_or(recipe.max_target_length)),
          planned.generation};
}

// The least that `train` needs: it splits batches, down to single records.
Scenario in_single_records(const Model& model, Scenario scenario, const Room& room) {
  const auto first_of = [](const BatchShape& batch) {
    return BatchShape::of(std::min<int64_t>(batch.sequences, 1), batch.source.longest, batch.target.longest);
  };
  scenario.evaluation = first_of(scenario.evaluation);
  return whole_or_split(model, scenario, split_down_to(scenario, first_of(scenario.training)), room);
}

class Report {
 public:
  Report(const PlanFlags& flags, const Model& model, const Scenario& scenario)
      : flags_(flags), model_(model), scenario_(scenario), needs_(needs_of(model, scenario)) {
    if (flags.gpu_memory_bytes) room_.gpu_bytes = room_on_gpu(*flags.gpu_memory_bytes, scenario.ranks);
    if (flags.node_memory_bytes) {
      room_.host_bytes =
          room_on_node(*flags.node_memory_bytes, scenario.backend.on_gpu, flags.ranks_per_node);
    }
    if (has_limit()) cheapest_ = cheapest_fit(model, scenario, room_);
  }

  ordered_json json() const {
    ordered_json all{{"parameters", needs_.parameter_count},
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
    console.say("model     {:.1f}M parameters, {}", static_cast<double>(needs_.parameter_count) / 1e6,
                name_of(settings.precision));
    console.say("ranks     {} on {}, ZeRO-{}, optimizer offload {}, parameter offload {}", scenario_.ranks,
                on_gpu() ? "GPUs" : "CPUs", settings.zero.stage, config::name_of(settings.zero.optimizer),
                config::name_of(settings.zero.parameters));
    console.say(
        "batch     {} records: {} a micro-batch, of up to {}{} tokens{}", settings.batch.global_size,
        settings.batch.micro_size, scenario_.training.source.longest,
        scenario_.training.target.longest > 0 ? fmt::format(" + {}", scenario_.training.target.longest) : "",
        settings.recompute ? ", with gradient checkpointing" : "");
    console.say("device    {} a rank: {} of state and {} of activations", size_text(needs_.device_bytes()),
                size_text(needs_.state_bytes), size_text(needs_.device_bytes() - needs_.state_bytes));
    console.say("host      {} a rank", size_text(needs_.host_bytes));
    console.say("disk      {} a rank", size_text(needs_.disk_bytes));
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
  bool fits_whole() const { return fits(needs_, on_gpu(), room_); }
  bool fits_split() const {
    return !fits_whole() &&
           fits(needs_of(model_, in_single_records(model_, scenario_, room_)), on_gpu(), room_);
  }
  bool has_limit() const { return flags_.gpu_memory_bytes || flags_.node_memory_bytes; }

  std::string request(const Scenario& scenario) const {
    const Needs needs = needs_of(model_, scenario);
    const int ranks = flags_.ranks_per_node;
    return fmt::format(
        "--mem={} for {} rank{} a node{}", mem_option(node_bytes(needs, scenario.backend.on_gpu, ranks)),
        ranks, ranks == 1 ? "" : "s",
        scenario.backend.on_gpu ? ", and GPUs of " + size_text(gpu_bytes(needs, scenario.ranks)) : "");
  }

  ordered_json json_of(const Scenario& scenario) const {
    const Settings& settings = scenario.settings;
    const Needs needs = needs_of(model_, scenario);
    return {{"zero_stage", settings.zero.stage},
            {"precision", name_of(settings.precision)},
            {"offload_optimizer", config::name_of(settings.zero.optimizer)},
            {"offload_param", config::name_of(settings.zero.parameters)},
            {"gradient_checkpointing", settings.recompute},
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
  Needs needs_;
  Room room_;
  std::optional<Scenario> cheapest_;
};

}  // namespace

void plan(Job& job, const PlanFlags& flags) {
  const Console console(job);
  console.notes(flags.train.notes);
  const PlannedModel planned = read_model(job, flags.train);
  const Scenario scenario = scenario_of(flags, planned);
  console.notes(scenario.settings.notes);
  const Report report(flags, planned.model, scenario);
  flags.json ? console.say("{}", report.json().dump()) : report.print(console);
}

}  // namespace strain
