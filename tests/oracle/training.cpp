#include "tests/oracle/training.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>
#include <sstream>
#include <stdexcept>

namespace strain::test {

using nlohmann::json;

Command strain(const std::string& command) { return {build_dir() / "bin/strain", command, "--use_cpu"}; }

Command strain_train() {
  return strain("train") +
         Command{"--task=summarization", "--no_shuffle", "--logging_steps=1", "--save_strategy=no"};
}

std::string records(int count) {
  static constexpr std::array kWords{"the",     "a",       "river",    "town",    "bridge",   "market",
                                     "opened",  "closed",  "after",    "before",  "storm",    "harvest",
                                     "council", "voted",   "new",      "old",     "school",   "railway",
                                     "winter",  "workers", "repaired", "flooded", "northern", "harbour"};
  std::mt19937 random(1);
  std::string lines;
  for (int record = 0; record < count; ++record) {
    const size_t text_words = 6 + random() % 35;
    const size_t summary_words = 1 + random() % 6;
    std::string text;
    std::string summary;
    for (size_t word = 1; word <= text_words; ++word) {
      text.append(word == 1 ? "" : " ").append(kWords[random() % kWords.size()]);
      if (word == summary_words) summary = text;
    }
    lines += nlohmann::ordered_json{{"text", text}, {"summary", summary}}.dump() + "\n";
  }
  return lines;
}

std::string make_small_t5(const ScratchDir& scratch, double dropout_rate) {
  json shape = json::parse(R"({"model_type": "t5", "vocab_size": 32128, "d_model": 48, "d_kv": 16, "d_ff": 80,
      "num_layers": 2, "num_heads": 4, "feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0})");
  shape["dropout_rate"] = dropout_rate;
  scratch.write("shape/config.json", shape.dump());
  std::string folder = scratch / "small-t5";
  run_ok(strain_train() + Command{"--config_name", scratch / "shape", "--tokenizer_name", kT5Small,
                                  "--train_file", scratch.write("shape/one.jsonl", records(1)),
                                  "--max_steps=1", "--output_dir", folder});
  return folder;
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Step, step, epoch, loss, learning_rate, grad_norm, tokens)

Curve read_curve(const std::filesystem::path& output_dir) {
  std::istringstream lines(contents(output_dir / "metrics.jsonl"));
  Curve curve;
  for (std::string line; std::getline(lines, line);) curve.push_back(json::parse(line).get<Step>());
  return curve;
}

Distance distance(const Curve& curve, const Curve& reference, size_t steps) {
  if (curve.empty() || curve.size() != reference.size())
    throw std::runtime_error("the curves' lengths differ");
  Distance largest;
  for (size_t i = 0; i < std::min(steps, curve.size()); ++i) {
    largest.loss = std::max(largest.loss, std::abs(curve[i].loss / reference[i].loss - 1));
    largest.grad_norm =
        std::max(largest.grad_norm, std::abs(curve[i].grad_norm / reference[i].grad_norm - 1));
  }
  return largest;
}

}  // namespace strain::test
