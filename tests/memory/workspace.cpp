#include "tests/memory/workspace.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <random>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/support/launch.h"

namespace strain::test {

using nlohmann::json;

std::vector<Lengths> ragged_lengths(int count, Lengths least, Lengths most) {
  std::mt19937 random(0);
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  std::vector<Lengths> records(count - 1);
  for (Lengths& each : records)
    each = {between(least.source, most.source), between(least.target, most.target)};
  records.push_back(most);
  return records;
}

Workspace::Workspace(const json& changes) {
  run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()});
  json shape = json::parse(contents(*this / "config.json"));
  shape.update(changes);
  write("config.json", shape.dump());
}

void Workspace::write_records(int count, int source_tokens, int target_tokens) {
  std::vector<Lengths> records(count);
  for (int i = 0; i < count; ++i) records[i] = {source_tokens - i % 4, target_tokens - i % 4};
  write_records(records);
}

void Workspace::write_records(const std::vector<Lengths>& records) {
  // The text has one word less than `tokens`, because the tokenizer appends </s>.
  const auto text = [](int tokens) {
    std::string words = "ba";
    for (int word = 2; word < tokens; ++word) words += " de";
    return words;
  };
  std::string lines;
  Lengths longest;
  for (const auto& [source, target] : records) {
    const std::vector<int> ids(source, 5);
    const auto fields = target == 0
                            ? nlohmann::ordered_json{{"input_ids", ids}, {"labels", ids}}
                            : nlohmann::ordered_json{{"text", text(source)}, {"summary", text(target)}};
    lines += fields.dump() + '\n';
    longest = {std::max(longest.source, source), std::max(longest.target, target)};
  }
  write("records.jsonl", lines);
  data_flags_ = longest.target == 0
                    ? Command{"--task=sft", fmt::format("--max_seq_length={}", longest.source)}
                    : Command{fmt::format("--max_source_length={}", longest.source),
                              fmt::format("--max_target_length={}", longest.target)};
}

std::string Workspace::configure(const json& configuration) const {
  return "--deepspeed=" + write("ds.json", configuration.dump());
}

json Workspace::planned(const Command& flags) const {
  return json::parse(run_ok(plan(flags + Command{"--json"})).out);
}

std::vector<json> Workspace::metrics() const {
  std::vector<json> steps;
  std::istringstream lines(contents(*this / "out/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) steps.push_back(json::parse(line));
  return steps;
}

Command Workspace::strain(const std::string& command) const {
  return Command{build_dir() / "bin/strain", command, "--task=summarization", "--no_shuffle",
                 "--logging_steps=1"} +
         Command{"--config_name", path(),         "--tokenizer_name",
                 path(),          "--train_file", *this / "records.jsonl"} +
         Command{"--output_dir", *this / "out", "--overwrite_output_dir"} + data_flags_;
}

json medium_t5() {
  return json::parse(R"({"vocab_size": 8192, "d_model": 384, "d_kv": 64, "num_heads": 6, "d_ff": 1536,
      "num_layers": 3, "feed_forward_proj": "relu", "dropout_rate": 0.1})");
}

json medium_llama() {
  return json::parse(
      R"({"model_type": "llama", "vocab_size": 4096, "hidden_size": 768, "intermediate_size": 2048,
      "num_hidden_layers": 4, "num_attention_heads": 12, "num_key_value_heads": 4,
      "max_position_embeddings": 8192, "tie_word_embeddings": true})");
}

json llama_8b() {
  json shape = medium_llama();
  shape.update(json::parse(R"({"vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": false})"));
  return shape;
}

Command on_dry_run_gpu() {
  const std::filesystem::path library = build_dir() / "tests/lib/dry_cuda.so";
  if (!exists(library)) skip("this build has no CUDA");
  return {"env", "LD_PRELOAD=" + library.string()};
}

GpuUse gpu_use(const Workspace& workspace, const Command& command, const Command& variables) {
  const std::string file = workspace.write("totals", "");
  const std::filesystem::path folder = build_dir() / "tests/lib";
  std::string preload = fmt::format("LD_PRELOAD={0}/dry_meter.so:{0}/dry_cuda.so", folder.string());
  if (exists(folder / "dry_pmix.so")) preload += ":" + (folder / "dry_pmix.so").string();
  const Outcome outcome =
      run_ok(on_dry_run_gpu() + Command{preload, "DRY_CUDA_TOTALS=" + file} + variables + command);
  const json totals = json::parse(contents(file));
  return {outcome, totals.at("peak_allocated_bytes"), totals.at("peak_reserved_bytes"),
          totals.value("collectives", 0.0)};
}

double resident_mebibytes(const Workspace& workspace, const Command& command, int ranks) {
  const std::string file = workspace.write("peaks", "");
  run_ok((ranks == 1 ? Command{} : mpirun(ranks)) +
         Command{"time", "--format=%M", "--append", "--output", file} + command);
  std::istringstream peaks(contents(file));
  return *std::max_element(std::istream_iterator<double>(peaks), {}) / 1024;
}

std::string refusal(const Outcome& outcome) {
  INFO(outcome.out << outcome.err);
  const std::string prefix = "strain: error: ";
  const size_t start = outcome.err.find(prefix);
  CHECK(outcome.status == 1);
  REQUIRE(start != std::string::npos);
  CHECK(outcome.err.rfind(prefix) == start);
  return outcome.err.substr(start + prefix.size());
}

}  // namespace strain::test
