#include "tests/memory/site.h"

#include <sstream>

#include "tests/support/catch.h"

namespace strain::test {

using nlohmann::json;

Site::Site(const json& changes) {
  run_ok({python(), source_dir() / "tests/gpu/tiny_t5.py", path()});
  json shape = json::parse(contents(*this / "config.json"));
  shape.update(changes);
  write("config.json", shape.dump());
}

void Site::write_records(int count, int source_tokens, int target_tokens) {
  // The last token is </s>.
  const auto text = [](int tokens) {
    std::string words = "ba";
    for (int word = 2; word < tokens; ++word) words += " de";
    return words;
  };
  std::string lines;
  for (int record = 0; record < count; ++record) {
    const nlohmann::ordered_json fields{{"text", text(source_tokens - record % 4)},
                                        {"summary", text(target_tokens - record % 4)}};
    lines += fields.dump() + '\n';
  }
  write("records.jsonl", lines);
  lengths_ = {"--max_source_length", std::to_string(source_tokens), "--max_target_length",
              std::to_string(target_tokens)};
}

std::string Site::configure(const json& configuration) const {
  return "--deepspeed=" + write("ds.json", configuration.dump());
}

json Site::planned(const Command& flags) const {
  return json::parse(run_ok(plan(flags + Command{"--json"})).out);
}

std::vector<json> Site::metrics() const {
  std::vector<json> steps;
  std::istringstream lines(contents(*this / "out/metrics.jsonl"));
  for (std::string line; std::getline(lines, line);) steps.push_back(json::parse(line));
  return steps;
}

Command Site::strain(const std::string& command) const {
  return Command{build_dir() / "bin/strain", command, "--task=summarization", "--no_shuffle",
                 "--logging_steps=1"} +
         Command{"--config_name", path(),         "--tokenizer_name",
                 path(),          "--train_file", *this / "records.jsonl"} +
         Command{"--output_dir", *this / "out", "--overwrite_output_dir"} + lengths_;
}

json middling_shape() {
  return json::parse(R"({"vocab_size": 8192, "d_model": 384, "d_kv": 64, "num_heads": 6, "d_ff": 1536,
      "num_layers": 3, "feed_forward_proj": "relu", "dropout_rate": 0.1})");
}

Command dry_gpu() {
  const std::filesystem::path library = build_dir() / "tests/lib/dry_cuda.so";
  if (!exists(library)) skip("this build has no CUDA");
  return {"env", "LD_PRELOAD=" + library.string()};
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
