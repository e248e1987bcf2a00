#include "trainer/checkpoint/manifest.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "trainer/checkpoint/checksums.h"
#include "trainer/config/words.h"
#include "trainer/io/file.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using nlohmann::ordered_json;

constexpr int kFormat = 1;
constexpr const char* kRole = "the checkpoint's manifest";
constexpr const char* kChecksumKey = "manifest_crc32";

// Calls visit(key, member) for each numeric field of a RunState, which may be const.
template <class Run, class Visit>
void for_each_number(Run& run, const Visit& visit) {
  visit("step", run.totals.steps);
  visit("max_steps", run.total_steps);
  visit("updates", run.counters.updates);
  visit("position", run.totals.records);
  visit("epoch", run.totals.epochs);
  visit("tokens", run.totals.tokens);
  visit("seconds", run.totals.seconds);
  visit("flops", run.totals.flops);
  visit("loss_sum", run.totals.loss_sum);
  visit("finite_losses", run.totals.finite_losses);
  visit("loss_scale", run.counters.loss_scale.scale);
  visit("hysteresis_left", run.counters.loss_scale.hysteresis_left);
  visit("clean_steps", run.counters.loss_scale.clean_steps);
  visit("overflows_in_a_row", run.counters.loss_scale.overflows_in_a_row);
  visit("train_batch_size", run.batch.global_size);
  visit("per_device_train_batch_size", run.batch.micro_size);
  visit("gradient_accumulation_steps", run.batch.accumulation);
}

// Returns the checksum of the text before the checksum's own key. White space is ignored, so changing the
// line endings or the indentation does no damage.
uint32_t manifest_checksum(std::string text) {
  text.resize(std::min(text.size(), text.rfind(fmt::format("\"{}\"", kChecksumKey))));
  std::erase_if(text,
                [](char letter) { return std::string_view(" \t\r\n").find(letter) != std::string::npos; });
  return checksum(text);
}

bool stays_inside(const fs::path& name) {
  const std::string last = name.filename();
  return (!name.has_parent_path() || name.parent_path() == kOptimizerFolder) && !last.empty() &&
         last != "." && last != ".." && last.find('\0') == std::string::npos;
}

// JSON has null in place of a score that is not finite.
BestSoFar parse_best(const json& fields, int64_t step) {
  BestSoFar best{fields.at("criterion"), fields.at("data"), fields.at("judged_step"),
                 fields.at("evaluations_without_gain")};
  if (best.judged_step > step || best.evaluations_without_gain < 0 ||
      best.evaluations_without_gain > best.judged_step)
    throw Error("its count of evaluations disagrees with its step");
  if (fields.contains("value")) best.value = fields.at("value").get<double>();
  if (!fields.contains("checkpoint")) return best;
  const json& kept = fields.at("checkpoint");
  Evaluation evaluation{
      .step = kept.at("step"), .records = kept.at("records"), .seconds = kept.at("seconds")};
  for (const json& score : kept.at("scores"))
    evaluation.scores.emplace_back(score.at(0).get<std::string>(),
                                   score.at(1).is_null() ? NAN : score.at(1).get<double>());
  if (evaluation.step < 1 || evaluation.step > best.judged_step || evaluation.scores.empty())
    throw Error("its best checkpoint has no valid step and scores");
  best.checkpoint = std::move(evaluation);
  return best;
}

ordered_json best_fields(const BestSoFar& best) {
  ordered_json fields{{"criterion", best.criterion},
                      {"data", best.data},
                      {"judged_step", best.judged_step},
                      {"evaluations_without_gain", best.evaluations_without_gain}};
  if (best.value) fields["value"] = *best.value;
  if (const auto& kept = best.checkpoint) {
    fields["checkpoint"] = {{"step", kept->step}, {"records", kept->records}, {"seconds", kept->seconds}};
    for (const auto& [name, value] : kept->scores)
      fields["checkpoint"]["scores"].push_back(ordered_json::array({name, value}));
  }
  return fields;
}

SavedPlan parse_plan(const json& fields) {
  const auto place = [&](const char* key) {
    const std::optional<Offload> found = config::to_offload(fields.at(key).get<std::string>());
    if (!found) throw Error("its plan's {} is not none, cpu or nvme", key);
    return *found;
  };
  SavedPlan plan{fields.at("ranks"),
                 fields.at("node_ranks"),
                 fields.at("device") == "gpu",
                 fields.at("chosen").get<std::vector<std::string>>(),
                 {fields.at("zero_stage"), std::nullopt, place("offload_optimizer"), place("offload_param"),
                  fields.at("recompute_layers"), fields.at("activation_offloading")}};
  const int shards = fields.at("zero_shard_size");
  PlanChoice& choice = plan.choice;
  if (choice.stage < 0 || choice.stage > 3 || choice.recomputed_layers < 0 || shards < 1 ||
      plan.ranks < shards || plan.ranks % shards != 0)
    throw Error("its plan is not a valid one");
  if (shards < plan.ranks) choice.shard_size = shards;
  return plan;
}

ordered_json plan_fields(const SavedPlan& plan) {
  const PlanChoice& choice = plan.choice;
  return {{"ranks", plan.ranks},
          {"node_ranks", plan.node_ranks},
          {"device", plan.on_gpu ? "gpu" : "cpu"},
          {"chosen", plan.chosen},
          {"zero_stage", choice.stage},
          {"zero_shard_size", choice.shard_size.value_or(plan.ranks)},
          {"offload_optimizer", config::name_of(choice.optimizer)},
          {"offload_param", config::name_of(choice.parameters)},
          {"recompute_layers", choice.recomputed_layers},
          {"activation_offloading", choice.offloads_activations}};
}

Manifest parse(const json& fields) {
  Manifest manifest;
  RunState& run = manifest.run;
  for_each_number(run, [&](const char* key, auto& number) {
    fields.at(key).get_to(number);
    if (number < 0 && std::is_integral_v<std::decay_t<decltype(number)>>) throw Error("{} is negative", key);
  });
  if (run.batch.micro_size == 0 || run.batch.accumulation == 0 ||
      run.batch.global_size / run.batch.micro_size < run.batch.accumulation) {
    throw Error("its batch sizes disagree");
  }
  if (run.batch.global_size > INT32_MAX) throw Error("train_batch_size is above {}", INT32_MAX);
  run.totals.skipped_steps = std::max<int64_t>(0, run.totals.steps - run.counters.updates);
  // The first release did not multiply the loss by the number of ranks.
  run.counters.loss_scale.ranks = fields.value("loss_scale_ranks", int64_t{1});
  if (run.counters.loss_scale.ranks < 1) throw Error("loss_scale_ranks is below 1");
  run.command = fields.at("command");
  run.data_rules = fields.value("data_rules", 1);
  run.commits = fields.value("commits", run.commits);
  run.chat_date = fields.value("chat_date", "");
  run.split_above_bytes = fields.value("split_above_bytes", int64_t{0});
  if (const auto start = fields.find("baseline"); start != fields.end())
    run.baseline = Baseline{start->at("step"), start->at("loss"), start->at("is_sample"), start->at("data")};
  if (fields.contains("best")) run.best = parse_best(fields.at("best"), run.totals.steps);
  if (fields.contains("plan")) run.plan = parse_plan(fields.at("plan"));
  for (const json& setting : fields.at("facts"))
    run.compared_settings.push_back({setting.at("name"), setting.at("value"), setting.value("source", "")});
  if (fields.at("chunk_bytes") != kChunkBytes) throw Error("chunk_bytes is not {}", kChunkBytes);
  for (const json& entry : fields.at("files")) {
    const StoredFile& file = manifest.files.emplace_back(
        StoredFile{entry.at("name"), entry.at("bytes"), entry.at("crc32").get<std::vector<uint32_t>>()});
    if (!stays_inside(file.name)) throw Error("{} is not a file of a checkpoint", in_quotes(file.name));
    if (file.bytes < 0 || std::ssize(file.checksums) != chunk_count(file.bytes))
      throw Error("the size and the checksums of {} disagree", in_quotes(file.name));
  }
  return manifest;
}

}  // namespace

int64_t Manifest::bytes() const {
  int64_t sum = 0;
  for (const StoredFile& file : files) sum += file.bytes;
  return sum;
}

Manifest read_manifest(const fs::path& checkpoint) {
  const fs::path file = checkpoint / kManifestFile;
  json fields = read_json_object(file, kRole);
  const json format = fields["format"];
  if (format.is_number_integer() && format > kFormat) {
    throw NewerFormat("{}: the checkpoint has format {}, and this strain reads up to {}. Upgrade strain.",
                      file.string(), format.dump(), kFormat);
  }
  try {
    if (fields[kChecksumKey] != manifest_checksum(read_text(file, kRole)))
      throw Error("it does not match its own checksum");
    return parse(fields);
  } catch (const std::exception& error) {
    throw Error("{}: {}.", file.string(), error.what());
  }
}

void write_manifest(const fs::path& checkpoint, const Manifest& manifest) {
  const RunState& run = manifest.run;
  ordered_json fields{{"format", kFormat}};
  for_each_number(run, [&](const char* key, auto number) { fields[key] = number; });
  fields["loss_scale_ranks"] = run.counters.loss_scale.ranks;
  fields["command"] = run.command;
  fields["data_rules"] = run.data_rules;
  fields["commits"] = run.commits;
  if (!run.chat_date.empty()) fields["chat_date"] = run.chat_date;
  if (const auto& start = run.baseline; start && std::isfinite(start->loss)) {
    fields["baseline"] = {
        {"step", start->step}, {"loss", start->loss}, {"is_sample", start->is_sample}, {"data", start->data}};
  }
  if (run.split_above_bytes > 0) fields["split_above_bytes"] = run.split_above_bytes;
  if (run.best) fields["best"] = best_fields(*run.best);
  if (run.plan) fields["plan"] = plan_fields(*run.plan);
  fields["facts"] = ordered_json::array();
  for (const auto& [name, value, source] : run.compared_settings) {
    fields["facts"].push_back({{"name", name}, {"value", value}});
    if (!source.empty()) fields["facts"].back()["source"] = source;
  }
  fields["chunk_bytes"] = kChunkBytes;
  fields["files"] = ordered_json::array();
  for (const auto& [name, bytes, checksums] : manifest.files)
    fields["files"].push_back({{"name", name}, {"bytes", bytes}, {"crc32", checksums}});
  // A path may not be valid UTF-8, so invalid bytes are replaced.
  const auto text = [&] { return fields.dump(1, ' ', false, ordered_json::error_handler_t::replace) + '\n'; };
  fields[kChecksumKey] = 0;
  fields[kChecksumKey] = manifest_checksum(text());
  write_file(checkpoint / kManifestFile, text());
}

}  // namespace strain
