#include "tests/tasks/task_folder.h"

#include <fmt/core.h>

#include <array>
#include <cmath>
#include <random>
#include <sstream>

namespace strain::test {
namespace {

using nlohmann::json;

constexpr std::array kTaskWords{"sun", "rain", "oak", "elm", "up", "down", "red", "blue", "yes", "no"};

json message(const char* role, const std::string& content) { return {{"role", role}, {"content", content}}; }

}  // namespace

std::string made_up_records(const std::string& kind, int count, int seed) {
  std::mt19937 random(seed);
  const auto words = [&](size_t most) {
    std::string text = kTaskWords.at(random() % kTaskWords.size());
    for (size_t left = random() % most; left > 0; --left)
      text.append(" ").append(kTaskWords.at(random() % kTaskWords.size()));
    return text;
  };
  std::string lines;
  for (int i = 0; i < count; ++i) {
    const std::string text = words(8), chosen = "yes " + words(5), rejected = "no " + words(7);
    const auto holds = [&](const char* word) { return text.find(word) != std::string::npos; };
    json record{{"text", text}};
    if (kind == "texts") record = {{"prompt", text}, {"chosen", ' ' + chosen}, {"rejected", ' ' + rejected}};
    if (kind == "chats" || kind == "margins") {
      record = {{"chosen", {message("user", text), message("assistant", chosen)}},
                {"rejected", {message("user", text), message("assistant", rejected)}}};
    }
    if (kind == "margins") record["margin"] = (i % 4) / 4.0;
    if (kind == "one") record["label"] = holds("sun") ? "dry" : holds("rain") ? "wet" : "other";
    if (kind == "score") record["label"] = static_cast<double>(text.size()) / 16;
    if (kind == "several") record["label"] = json::array();
    for (const char* word : {"oak", "red", "up"}) {
      if (kind == "several" && holds(word)) record["label"].push_back(word);
    }
    lines += record.dump() + '\n';
  }
  return lines;
}

double largest_error(const JsonLines& found, const JsonLines& expected, const std::string& key) {
  if (found.empty() || found.size() != expected.size()) return INFINITY;
  double largest = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    const json mine = found[i].value(key, json()), theirs = expected[i].value(key, json());
    if (!mine.is_number() || !theirs.is_number()) return INFINITY;
    const double value = theirs.get<double>();
    largest = std::max(largest, std::abs(mine.get<double>() - value) / std::max(std::abs(value), 0.1));
  }
  return largest;
}

// Weights that are larger than usual make each layer matter to the loss.
TaskFolder::TaskFolder() {
  for (const char* decoder : {"llama", "gpt2"})
    std::filesystem::copy(source_dir() / "tests/checkpoint/first-release/bytes", path() / decoder);
  write("llama/config.json",
        R"({"model_type": "llama", "vocab_size": 257, "hidden_size": 32, "intermediate_size": 44,
      "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1})");
  write("gpt2/config.json",
        R"({"model_type": "gpt2", "vocab_size": 257, "n_embd": 32, "n_head": 4, "n_layer": 2,
      "n_positions": 128, "attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0, "initializer_range": 0.1})");
  write("bert/config.json",
        R"({"model_type": "bert", "vocab_size": 15, "hidden_size": 32, "intermediate_size": 44,
      "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 64, "hidden_dropout_prob": 0,
      "attention_probs_dropout_prob": 0, "initializer_range": 0.1})");
  std::string vocabulary = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";
  for (const char* word : kTaskWords) vocabulary.append(word).append("\n");
  write("bert/vocab.txt", vocabulary);
  write("bert/tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer"})");
}

Command TaskFolder::command(const Command& arguments, const Command& launcher) const {
  return launcher +
         Command{"env", "OMP_NUM_THREADS=1", "STRAIN_DATA_CACHE=" + *this / "cache",
                 build_dir() / "bin/strain"} +
         arguments;
}

// With Adam's default epsilon, the rounding error of a gradient that is near zero would become a large
// update.
Command TaskFolder::training(const std::string& records, const std::string& output) const {
  return {"train",
          "--train_file=" + write(output + ".jsonl", records),
          "--output_dir=" + *this / output,
          "--no_shuffle",
          "--per_device_train_batch_size=6",
          "--learning_rate=0.002",
          "--adam_epsilon=1e-5",
          "--logging_steps=1",
          "--save_strategy=no"};
}

Command TaskFolder::new_model(const std::string& family) const {
  return {"--config_name=" + *this / family, "--tokenizer_name=" + *this / family};
}

std::string TaskFolder::language_model(const std::string& family) const {
  const std::string name = family + "-base";
  if (std::filesystem::exists(path() / name)) return *this / name;
  const Command task =
      family == "bert" ? Command{"--task=mlm"} : Command{"--task=clm", "--chat_template=chatml"};
  run_ok(command(training(made_up_records("text", 6), name) + new_model(family) + task +
                 Command{"--use_cpu", "--line_by_line", "--validation_split_percentage=0", "--max_steps=1"}));
  return *this / name;
}

Outcome TaskFolder::preview(const std::string& model, const std::string& records, const Command& flags,
                            const std::string& file) const {
  return run(command(
      Command{"preview", "--model_name_or_path=" + *this / model, "--train_file=" + write(file, records)} +
      flags));
}

}  // namespace strain::test
