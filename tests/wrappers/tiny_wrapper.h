#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/files.h"
#include "tests/support/process.h"

namespace strain::test {

// Writes a tokenizer with one token for each byte, followed by an end token.
inline void write_byte_tokenizer(const ScratchDir& dir, const std::string& folder) {
  const std::filesystem::path bytes = source_dir() / "tests/checkpoint/first-release/bytes";
  for (const char* name : {"tokenizer.json", "tokenizer_config.json"})
    dir.write(folder + '/' + name, contents(bytes / name));
}

// Returns the configuration of a tiny Gemma 3 for that tokenizer.
inline nlohmann::json tiny_gemma3() {
  return R"({"model_type": "gemma3", "architectures": ["Gemma3ForConditionalGeneration"],
    "torch_dtype": "bfloat16", "eos_token_id": [256, 7], "vision_config": {"hidden_size": 8},
    "text_config": {"vocab_size": 257, "hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1,
                    "num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 4}})"_json;
}

// A folder with that model in model/, without weights, and with a record in records.jsonl.
class TinyWrapper : public ScratchDir {
 public:
  // `changes` are merged into the configuration.
  explicit TinyWrapper(const nlohmann::json& changes = nlohmann::json::object()) {
    nlohmann::json config = tiny_gemma3();
    config.merge_patch(changes);
    write("model/config.json", config.dump());
    write_byte_tokenizer(*this, "model");
    write("records.jsonl", R"({"text": "A record."})");
  }

  Outcome strain(const Command& arguments, const std::string& input = "") const {
    return run(Command{build_dir() / "bin/strain"} + arguments,
               {.environment = {{"STRAIN_DATA_CACHE", *this / "cache"}}, .input = input});
  }

  Command data() const { return {"--task=sft", "--train_file", *this / "records.jsonl"}; }
  Command model() const { return {"--model_name_or_path", *this / "model"}; }

  // Trains the text model from scratch for one step, into `out`.
  Outcome pretrain(const std::string& out, const Command& flags = {}) const {
    return strain(Command{"train", "--use_cpu", "--max_steps=1", "--output_dir", *this / out} + data() +
                  flags + Command{"--config_name", *this / "model", "--tokenizer_name", *this / "model"});
  }
};

}  // namespace strain::test
