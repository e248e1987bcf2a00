#include "trainer/run/consistency.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/checkpoint/checksums.h"
#include "trainer/config/words.h"
#include "trainer/run/recorded_settings.h"
#include "trainer/run/run_record.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

using nlohmann::json;

template <class Value>
Fact fact(std::string name, const Value& value) {
  return {std::move(name), fmt::format("{}", value)};
}

// The value has few enough digits that another maths library gives the same text.
Fact rounded(std::string name, double value) { return {std::move(name), fmt::format("{:.9g}", value)}; }

// Two trained models of one architecture differ everywhere, so the start of each tensor tells them apart.
std::string weights_digest(std::span<const UnitSpec> units, const WeightSource& weights) {
  constexpr int64_t kSampleNumel = 64;
  std::vector<float> sample;
  for (const UnitSpec& unit : units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors) {
        const int64_t numel = std::min(kSampleNumel, tensor.numel());
        sample.resize(sample.size() + numel);
        weights(tensor, 0, std::span(sample).last(numel));
      }
    }
  }
  return fmt::format("digest {:08x}", checksum(std::as_bytes(std::span(sample))));
}

std::string data_source(const DataFlags& data) {
  const Recipe& recipe = data.recipe;
  std::string source =
      data.dataset_name.empty() ? config::excerpt(config::join(data.train_files)) : data.dataset_name;
  if (data.train_files.size() == 1) source = data.train_files.front();
  return source + ", " + task_of(recipe)->describe(recipe);
}

// Whether --model_name_or_path names this run's own checkpoint or final model, whose weights are not read.
bool is_product_of_run(const TrainFlags& flags, const Checkpoint& checkpoint) {
  const std::filesystem::path model = flags.model.model_name_or_path;
  std::error_code absent;
  return !model.empty() &&
         (equivalent(model, checkpoint.folder, absent) || equivalent(model, flags.output_dir, absent) ||
          (is_checkpoint(model) && equivalent(model / "..", flags.output_dir, absent)));
}

Fact starting_weights(const TrainFlags& flags, const Pretrained& pretrained, const Origin& origin) {
  if (origin.checkpoint && is_product_of_run(flags, *origin.checkpoint)) {
    const std::vector<Fact>& saved = origin.checkpoint->manifest.run.facts;
    if (const auto found = std::ranges::find(saved, kStartingWeights, &Fact::name); found != saved.end())
      return *found;
  }
  // Random weights follow from the seed and the configuration, which are compared too.
  const std::string& name = flags.model.model_name_or_path;
  return {kStartingWeights,
          name.empty() ? "random" : weights_digest(pretrained.model.units, pretrained.weights), name};
}

bool bears_on_maths(const Fact& fact) {
  return std::ranges::none_of(
      std::array{"transformers_version", "use_cache", "bos_token_id", "eos_token_id"},
      [&](const char* key) { return fact.name == fmt::format("config.json's {}", key); });
}

std::string shown(const Fact& fact) {
  return fact.source.empty() ? fact.value : fmt::format("{} ({})", fact.value, fact.source);
}

// CBOR is used because, unlike JSON, it accepts text that is not UTF-8.
std::string encode(std::span<const Fact> facts, const std::string& host) {
  json all = json::array({host});
  for (const auto& [name, value, source] : facts) all.push_back(json::array({name, value, source}));
  std::string bytes;
  json::to_cbor(all, bytes);
  return bytes;
}

std::pair<std::vector<Fact>, std::string> decode(const std::string& bytes) {
  const json all = json::from_cbor(bytes);
  std::vector<Fact> facts;
  for (size_t i = 1; i < all.size(); ++i) facts.push_back({all[i][0], all[i][1], all[i][2]});
  return {facts, all[0]};
}

}  // namespace

std::vector<Fact> facts_of_inputs(const TrainFlags& flags, const Pretrained& pretrained, const Datasets& data,
                                  const Origin& origin) {
  std::vector<Fact> facts{fact("seed", flags.seed), fact("no_shuffle", flags.no_shuffle)};
  facts.push_back({kTrainingData,
                   fmt::format("{} records of digest {}", data.train->size(), data.fingerprint),
                   data_source(flags.data)});
  facts.push_back(starting_weights(flags, pretrained, origin));
  const Fields& config = pretrained.config;
  for (const std::string& key : config.keys()) {
    if (Fact setting{"config.json's " + key, config.shown(key)};
        !key.starts_with('_') && bears_on_maths(setting))
      facts.push_back(std::move(setting));
  }
  return facts;
}

std::vector<Fact> facts_of_settings(const Settings& settings, int64_t total_steps) {
  const AdamSettings& adam = settings.adam;
  const Peak peak = peak_of(settings.schedule, total_steps);
  // A schedule is a function, so it is compared by its values at a few steps.
  std::vector<std::string> course;
  for (const int64_t update : {int64_t{1}, total_steps / 4 + 1, total_steps / 2 + 1, total_steps})
    course.push_back(
        fmt::format("{:.4g}", peak.rate > 0 ? settings.schedule(update, total_steps) / peak.rate : 0));
  const auto [beta1, beta2] = settings.betas(peak.update);
  std::vector<Fact> facts{
      fact(kPrecision, name_of(settings.precision)),
      fact("train_batch_size", settings.batch.global_size),
      rounded("learning_rate", peak.rate),
      fact("warmup_steps", peak.update - 1),
      fact("the schedule",
           fmt::format("{} at {} of its peak", settings.schedule_name, fmt::join(course, ", "))),
      fact("the optimizer", fmt::format("{}{}", adam.decoupled ? "AdamW" : "Adam",
                                        adam.bias_correction ? "" : " without bias correction")),
      rounded("adam_beta1", beta1),
      rounded("adam_beta2", beta2),
      rounded("adam_epsilon", adam.epsilon),
      fact("weight_decay",
           fmt::format("{}{}", adam.weight_decay,
                       adam.weight_decay > 0 && adam.decay_everything ? " on all parameters" : "")),
      rounded("max_grad_norm", settings.max_grad_norm)};
  if (const LossScaleSettings& scale = settings.loss_scale; settings.precision == DType::kFp16) {
    facts.push_back(fact(
        "the loss scale",
        !scale.dynamic
            ? fmt::format("{}", scale.initial)
            : fmt::format("dynamic (window {}, hysteresis {}{}, minimum {})", scale.window, scale.hysteresis,
                          scale.consecutive_hysteresis ? " in a row" : "", scale.minimum)));
  }
  return facts;
}

std::vector<Fact> facts_of_launch(const TrainFlags& flags) {
  const CheckpointFlags& saving = flags.checkpoints;
  const auto given = [](const std::string& name) { return name.empty() ? "absent" : "given"; };
  return {fact("the build of strain", describe_build()),
          fact("--model_name_or_path", given(flags.model.model_name_or_path)),
          fact("--config_name", given(flags.model.config_name)),
          fact("--tokenizer_name", given(flags.model.tokenizer_name)),
          fact("--dataset_name", given(flags.data.dataset_name)),
          fact("--validation_file", flags.data.holds_out() ? "given" : "absent"),
          fact("--do_eval", flags.data.may_evaluate),
          fact("--full_determinism", flags.engine.full_determinism),
          fact("--max_steps", flags.max_steps.value_or(-1)),
          fact("--num_train_epochs", flags.num_train_epochs),
          fact("--logging_steps", flags.report.logging_steps),
          fact("--eval_strategy", kStrategyNames.at(static_cast<size_t>(flags.eval_strategy))),
          fact("--eval_steps", flags.eval_steps.value_or(flags.report.logging_steps)),
          fact("--eval_on_start", flags.eval_on_start),
          fact("--per_device_eval_batch_size", flags.evaluation.per_device_eval_batch_size),
          fact("--predict_with_generate", flags.evaluation.predict_with_generate == true),
          fact("--save_strategy", kStrategyNames.at(static_cast<size_t>(saving.save_strategy))),
          fact("--save_steps", saving.save_steps),
          fact("--save_minutes", saving.save_minutes.value_or(0)),
          fact("--resume_from_checkpoint", given(saving.resume_from_checkpoint)),
          fact("--overwrite_output_dir", saving.overwrite_output_dir)};
}

std::vector<Fact> facts_of_work(const Settings& settings, const Datasets& data) {
  return {fact("the ZeRO stage", settings.zero.stage),
          fact("offload_optimizer", config::name_of(settings.zero.optimizer)),
          fact("offload_param", config::name_of(settings.zero.parameters)),
          fact("per_device_train_batch_size", settings.batch.micro_size),
          fact("gradient_accumulation_steps", settings.batch.accumulation),
          fact("the initial loss scale", settings.loss_scale.initial),
          fact("the number of held-out records", data.held_out ? data.held_out->size() : 0)};
}

std::vector<Fact> joined(std::vector<Fact> first, const std::vector<Fact>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<Difference> differences(std::span<const Fact> first, std::span<const Fact> second) {
  std::vector<Difference> found;
  for (const Fact& one : first) {
    if (!bears_on_maths(one)) continue;
    const auto other = std::ranges::find(second, one.name, &Fact::name);
    if (other == second.end() || other->value != one.value)
      found.push_back({one.name, shown(one), other == second.end() ? "unset" : shown(*other)});
  }
  for (const Fact& other : second) {
    if (std::ranges::count(first, other.name, &Fact::name) == 0)
      found.push_back({other.name, "unset", shown(other)});
  }
  return found;
}

void check_agreement(Job& job, std::span<const Fact> mine) {
  std::string values;
  for (const Fact& each : mine) values += each.name + '=' + each.value + '\n';
  const std::vector<uint32_t> digests = job.gather(checksum(values));
  const auto odd =
      std::ranges::find_if(digests, [&](uint32_t digest) { return digest != digests[0]; }) - digests.begin();
  if (odd == std::ssize(digests)) return;
  const int rank = job.self().rank;
  const std::vector<std::string> all =
      job.exchange(rank == 0 || rank == odd ? encode(mine, job.self().host) : "");
  job.together([&] {
    const auto [first_facts, first_host] = decode(all[0]);
    const auto [odd_facts, odd_host] = decode(all[odd]);
    const Difference difference = differences(first_facts, odd_facts).at(0);
    throw Error(
        "the ranks differ: {} is {} for rank {} on {}, and {} for rank 0 on {}. Give every node the same "
        "program, flags and files.",
        difference.name, difference.second, odd, odd_host, difference.first, first_host);
  });
}

}  // namespace strain
