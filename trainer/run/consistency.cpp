#include "trainer/run/consistency.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "trainer/checkpoint/checksums.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"
#include "trainer/run/adapter_settings.h"
#include "trainer/run/recorded_settings.h"
#include "trainer/run/run_record.h"
#include "trainer/run/saving/best_model.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

using nlohmann::json;

template <class Value>
ComparedSetting setting(std::string name, const Value& value) {
  return {std::move(name), fmt::format("{}", value)};
}

// The value has few enough digits that another maths library gives the same text.
ComparedSetting rounded(std::string name, double value) {
  return {std::move(name), fmt::format("{:.9g}", value)};
}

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
      data.dataset_name.empty() ? excerpt(config::join(data.train_files)) : data.dataset_name;
  if (data.train_files.size() == 1) source = data.train_files.front();
  for (const MixturePart& part : data.mixture.parts)
    source.append(source.empty() ? "" : " + ").append(part.name);
  return source + ", " + task_of(recipe)->describe(recipe);
}

// Whether --model_name_or_path names this run's own checkpoint or final model, whose weights are not read.
bool is_own_output(const TrainFlags& flags, const Checkpoint& checkpoint) {
  const std::filesystem::path model = flags.model.model_name_or_path;
  std::error_code absent;
  return !model.empty() &&
         (equivalent(model, checkpoint.folder, absent) || equivalent(model, flags.output_dir, absent) ||
          (is_checkpoint(model) && equivalent(model / "..", flags.output_dir, absent)));
}

ComparedSetting starting_weights(const TrainFlags& flags, const Pretrained& pretrained,
                                 const StartPoint& start_point) {
  if (start_point.checkpoint && is_own_output(flags, *start_point.checkpoint)) {
    const std::vector<ComparedSetting>& saved = start_point.checkpoint->manifest.run.compared_settings;
    if (const auto found = std::ranges::find(saved, kStartingWeights, &ComparedSetting::name);
        found != saved.end())
      return *found;
  }
  // Random weights follow from the seed and the configuration, which are compared too.
  const std::string& name = flags.model.model_name_or_path;
  return {kStartingWeights,
          name.empty() ? "random" : weights_digest(pretrained.model.units, pretrained.weights), name};
}

std::string shown(const ComparedSetting& setting) {
  return setting.source.empty() ? setting.value : fmt::format("{} ({})", setting.value, setting.source);
}

// CBOR is used because, unlike JSON, it accepts text that is not UTF-8.
std::string encode(std::span<const ComparedSetting> compared_settings, const std::string& host) {
  json all = json::array({host});
  for (const auto& [name, value, source] : compared_settings)
    all.push_back(json::array({name, value, source}));
  std::string bytes;
  json::to_cbor(all, bytes);
  return bytes;
}

std::pair<std::vector<ComparedSetting>, std::string> decode(const std::string& bytes) {
  const json all = json::from_cbor(bytes);
  std::vector<ComparedSetting> compared_settings;
  for (size_t i = 1; i < all.size(); ++i) compared_settings.push_back({all[i][0], all[i][1], all[i][2]});
  return {compared_settings, all[0]};
}

}  // namespace

std::vector<ComparedSetting> settings_of_inputs(const TrainFlags& flags, const Pretrained& pretrained,
                                                const Datasets& data, const StartPoint& start_point) {
  std::vector<ComparedSetting> compared_settings{setting("seed", flags.seed),
                                                 setting("no_shuffle", flags.no_shuffle)};
  compared_settings.push_back({kTrainingData,
                               fmt::format("{} records of digest {}", data.train->size(), data.fingerprint),
                               data_source(flags.data)});
  if (flags.neftune_noise_alpha > 0)
    compared_settings.push_back(setting("neftune_noise_alpha", flags.neftune_noise_alpha));
  if (flags.router_aux_loss_coef)
    compared_settings.push_back(setting("router_aux_loss_coef", *flags.router_aux_loss_coef));
  compared_settings.push_back(starting_weights(flags, pretrained, start_point));
  if (const OtherWeights& others = pretrained.other_weights; !others.empty()) {
    compared_settings.push_back({"the weights outside the text model",
                                 "digest " + others.digest().substr(0, 16), flags.model.model_name_or_path});
  }
  for (const auto& [name, value] : task_of(flags.data.recipe)->loss_settings(flags.data.recipe))
    compared_settings.push_back({name, value});
  const Fields& config = pretrained.config;
  for (const std::string& key : config.keys()) {
    if (ComparedSetting setting{"config.json's " + key, config.shown(key)};
        !key.starts_with('_') && affects_results(setting))
      compared_settings.push_back(std::move(setting));
  }
  return joined(joined(std::move(compared_settings), settings_of_adapter(pretrained)),
                settings_of_best_model(flags.checkpoints.best));
}

std::vector<ComparedSetting> settings_of_training(const Settings& settings, int64_t total_steps) {
  const AdamSettings& adam = settings.adam;
  const PeakRate peak = peak_of(settings.schedule, total_steps);
  // A schedule is a function, so it is compared by its values at a few steps.
  std::vector<std::string> course;
  for (const int64_t update : {int64_t{1}, total_steps / 4 + 1, total_steps / 2 + 1, total_steps})
    course.push_back(
        fmt::format("{:.4g}", peak.rate > 0 ? settings.schedule(update, total_steps) / peak.rate : 0));
  const auto [beta1, beta2] = settings.betas(peak.update);
  std::vector<ComparedSetting> compared_settings{
      setting(kPrecision, name_of(settings.precision)),
      setting("train_batch_size", settings.batch.global_size),
      rounded("learning_rate", peak.rate),
      setting("warmup_steps", peak.update - 1),
      setting("the schedule",
              fmt::format("{} at {} of its peak", settings.schedule_name, fmt::join(course, ", "))),
      setting("the optimizer", fmt::format("{}{}", adam.decoupled ? "AdamW" : "Adam",
                                           adam.bias_correction ? "" : " without bias correction")),
      rounded("adam_beta1", beta1),
      rounded("adam_beta2", beta2),
      rounded("adam_epsilon", adam.epsilon),
      setting("weight_decay",
              fmt::format("{}{}", adam.weight_decay,
                          adam.weight_decay > 0 && adam.decay_everything ? " on all parameters" : "")),
      rounded("max_grad_norm", settings.max_grad_norm)};
  if (const LossScaleSettings& scale = settings.loss_scale; settings.precision == DType::kFp16) {
    compared_settings.push_back(setting(
        "the loss scale",
        !scale.dynamic
            ? fmt::format("{}", scale.initial)
            : fmt::format("dynamic (window {}, hysteresis {}{}, minimum {})", scale.window, scale.hysteresis,
                          scale.consecutive_hysteresis ? " in a row" : "", scale.minimum)));
  }
  return compared_settings;
}

std::vector<ComparedSetting> settings_of_launch(const TrainFlags& flags) {
  const CheckpointFlags& saving = flags.checkpoints;
  const auto given = [](const std::string& name) { return name.empty() ? "absent" : "given"; };
  return {setting("the build of strain", describe_build()),
          setting("--model_name_or_path", given(flags.model.model_name_or_path)),
          setting("--config_name", given(flags.model.config_name)),
          setting("--tokenizer_name", given(flags.model.tokenizer_name)),
          setting("--dataset_name", given(flags.data.dataset_name)),
          setting("the number of data sets in the mixture", flags.data.mixture.parts.size()),
          setting("--validation_file", flags.data.holds_out() ? "given" : "absent"),
          setting("--do_eval", flags.data.may_evaluate),
          setting("--full_determinism", flags.engine.full_determinism),
          setting("--no_memory_check", flags.no_memory_check),
          setting("--max_steps", flags.max_steps.value_or(-1)),
          setting("--num_train_epochs", flags.num_train_epochs),
          setting("--logging_steps", flags.report.logging_steps),
          setting("--eval_strategy", kStrategyNames.at(static_cast<size_t>(flags.eval_strategy))),
          setting("--eval_steps", flags.eval_steps.value_or(flags.report.logging_steps)),
          setting("--eval_on_start", flags.eval_on_start),
          setting("--per_device_eval_batch_size", flags.evaluation.per_device_eval_batch_size),
          setting("--predict_with_generate", flags.evaluation.predict_with_generate == true),
          setting("--save_strategy", kStrategyNames.at(static_cast<size_t>(saving.save_strategy))),
          setting("--save_steps", saving.save_steps),
          setting("--metric_for_best_model", describe_criterion(saving.best)),
          setting("--save_minutes", saving.save_minutes.value_or(0)),
          setting("--save_only_model", saving.save_only_model),
          setting("--resume_from_checkpoint", given(saving.resume_from_checkpoint)),
          setting("--overwrite_output_dir", saving.overwrite_output_dir)};
}

std::vector<ComparedSetting> settings_of_parallelism(const Settings& settings, const OpenChoices& open,
                                                     const Datasets& data) {
  return {setting("the ZeRO stage", settings.zero.stage),
          setting("offload_optimizer", config::name_of(settings.zero.optimizer)),
          setting("offload_param", config::name_of(settings.zero.parameters)),
          setting("sequence_parallel_size", settings.activations.sequence_ranks),
          setting("the number of recomputed layers", settings.activations.recomputed_layers),
          setting("zero_shard_size", settings.zero.shard_size.value_or(-1)),
          setting("activation_offloading", settings.activations.offload),
          setting("what strain chooses", fmt::format("[{}]", config::join(names_of(open)))),
          setting("per_device_train_batch_size", settings.batch.micro_size),
          setting("gradient_accumulation_steps", settings.batch.accumulation),
          setting("the initial loss scale", settings.loss_scale.initial),
          setting("the number of held-out records", data.held_out ? data.held_out->size() : 0)};
}

std::vector<ComparedSetting> joined(std::vector<ComparedSetting> first,
                                    const std::vector<ComparedSetting>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

bool affects_results(const ComparedSetting& setting) {
  return std::ranges::none_of(
      std::array{"transformers_version", "use_cache", "bos_token_id", "eos_token_id"},
      [&](const char* key) { return setting.name == fmt::format("config.json's {}", key); });
}

std::vector<Difference> differences(std::span<const ComparedSetting> first,
                                    std::span<const ComparedSetting> second) {
  std::vector<Difference> found;
  for (const ComparedSetting& one : first) {
    if (!affects_results(one)) continue;
    const auto other = std::ranges::find(second, one.name, &ComparedSetting::name);
    if (other == second.end() || other->value != one.value)
      found.push_back({one.name, shown(one), other == second.end() ? "unset" : shown(*other)});
  }
  for (const ComparedSetting& other : second) {
    if (std::ranges::count(first, other.name, &ComparedSetting::name) == 0)
      found.push_back({other.name, "unset", shown(other)});
  }
  return found;
}

void check_ranks_agree(Job& job, std::span<const ComparedSetting> mine) {
  std::string values;
  for (const ComparedSetting& each : mine) values += each.name + '=' + each.value + '\n';
  const std::vector<uint32_t> digests = job.gather(checksum(values));
  const auto odd =
      std::ranges::find_if(digests, [&](uint32_t digest) { return digest != digests[0]; }) - digests.begin();
  if (odd == std::ssize(digests)) return;
  const int rank = job.self().rank;
  const std::vector<std::string> all =
      job.exchange(rank == 0 || rank == odd ? encode(mine, job.self().host) : "");
  job.together([&] {
    const auto [first_settings, first_host] = decode(all[0]);
    const auto [odd_settings, odd_host] = decode(all[odd]);
    const Difference difference = differences(first_settings, odd_settings).at(0);
    throw Error(
        "the ranks differ: {} is {} for rank {} on {}, and {} for rank 0 on {}. Give every node the same "
        "program, flags and files.",
        difference.name, difference.second, odd, odd_host, difference.first, first_host);
  });
}

}  // namespace strain
