#include "trainer/checkpoint/manifest.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "trainer/checkpoint/checksums.h"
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
