// Trains RoBERTa, XLM-R and ModernBERT as a user would, and opens the results with transformers and PEFT.
#include <fmt/core.h>

#include <map>

#include "tests/support/catch.h"
#include "tests/tasks/task_folder.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Both sides compute in fp32, and differ only in the order of their sums.
constexpr double kSameSums = 1e-4;

constexpr const char* kModernBertKeys = R"({"model_type": "modernbert", "local_attention": 4})";

// These change the tiny BERT's config.json. The tokenizer pads with 0, and RoBERTa counts positions from its
// own default of 1.
const std::map<std::string, std::vector<const char*>> kEncoderKeys{
    {"roberta", {R"({"model_type": "roberta"})"}},
    {"xlm-roberta", {R"({"model_type": "xlm-roberta", "pad_token_id": 0, "tie_word_embeddings": false})"}},
    {"modernbert", {kModernBertKeys, R"({"tie_word_embeddings": false})"}},
    {"modernbert-mean", {kModernBertKeys, R"({"classifier_pooling": "mean"})"}},
};

const Command kLora{"--use_peft", "--lora_r=4", "--lora_dropout=0"};
const Command kAllLinearLora = kLora + Command{"--lora_target_modules=all-linear"};

class EncoderFolder : public TaskFolder {
 public:
  EncoderFolder() {
    for (const auto& [name, changes] : kEncoderKeys) {
      std::filesystem::copy(path() / "bert", path() / name);
      json config = json::parse(contents(*this / "bert/config.json"));
      for (const char* keys : changes) config.update(json::parse(keys));
      write(name + "/config.json", config.dump());
    }
  }

  // Each step takes all six records. Returns the output folder.
  std::string train(const std::string& output, const std::string& records, const Command& flags) const {
    run_ok(command(training(records, output) + Command{"--use_cpu", "--max_steps=2"} + flags));
    return *this / output;
  }

  std::string merge(const std::string& adapter) const {
    run_ok(command({"export", adapter, adapter + "-merged"}));
    return adapter + "-merged";
  }

  json open_in_transformers(const json& cases) const {
    run_ok({python(), source_dir() / "tests/encoders/open_folders.py", write("cases.json", cases.dump()),
            *this / "answers.json"},
           {.deadline = std::chrono::minutes(20)});
    return json::parse(contents(*this / "answers.json"));
  }
};

const Command kMasking{"--task=mlm", "--line_by_line", "--validation_split_percentage=0"};

TEST_CASE("the encoders' classifiers and adapters give transformers' loss and gradient") {
  const EncoderFolder folder;
  const std::string records = made_up_records("one", 6), file = folder.write("records.jsonl", records);
  const std::map<std::string, Command> ways{
      {"full", {}}, {"lora", kAllLinearLora}, {"qlora", kLora + Command{"--load_in_4bit"}}};
  json cases, steps;
  for (const auto& [family, keys] : kEncoderKeys) {
    const std::string base = folder.train(family + "-base", records, folder.new_model(family) + kMasking);
    const std::string masking = folder.train(
        family + "-masking", records, Command{"--model_name_or_path=" + base} + kMasking + kAllLinearLora);
    for (const std::string& each : {base, masking, folder.merge(masking)}) cases[each] = {{"folder", each}};

    for (const auto& [way, flags] : ways) {
      const std::string name = fmt::format("{}-{}", family, way);
      const Command task = flags + Command{"--task=classification"};
      const std::string trained = folder.train(name, records, task + Command{"--model_name_or_path=" + base});
      folder.train(name + "-on", records, task + Command{"--model_name_or_path=" + trained, "--max_steps=1"});
      cases[name] = {{"folder", trained}, {"records", file}};
      steps[name] = folder.log(name + "-on/metrics.jsonl").at(0);
      if (way == "lora") cases[name + "-merged"] = {{"folder", folder.merge(trained)}, {"records", file}};
    }
  }

  const json answers = folder.open_in_transformers(cases);
  for (const auto& [name, step] : steps.items()) {
    INFO(name);
    for (const char* key : {"loss", "grad_norm"})
      CHECK(largest_error({step}, {answers[name]}, key) < kSameSums);
    if (name.ends_with("-lora"))
      CHECK(largest_error({step}, {answers[name + "-merged"]}, "loss") < kSameSums);
  }
  for (const auto& [family, keys] : kEncoderKeys) {
    INFO(family);
    const std::string start = folder / family;
    CHECK(largest_error({answers[start + "-masking"]}, {answers[start + "-masking-merged"]}, "logits") <
          kSameSums);
    CHECK(largest_error({answers[start + "-masking"]}, {answers[start + "-base"]}, "logits") > kSameSums);
  }
  CHECK(json::parse(contents(folder / "roberta-full/config.json"))["pad_token_id"] == 1);
  CHECK(json::parse(contents(folder / "roberta-base/config.json"))["pad_token_id"] == 1);
}

TEST_CASE("the encoders' classifiers give the CPU's figures on a GPU") {
  const std::filesystem::path library = build_dir() / "tests/lib/computing_cuda.so";
  if (!exists(library)) skip("this build has no CUDA");
  const std::string family = GENERATE("roberta", "modernbert-mean");
  const EncoderFolder folder;
  const std::string records = made_up_records("one", 6);
  const Command flags =
      folder.new_model(family) +
      Command{"--task=classification", "--config_overrides=classifier_dropout=0.2", "--full_determinism"};
  folder.train("cpu", records, flags);
  run_ok(folder.command(folder.training(records, "gpu") + flags + Command{"--max_steps=2"},
                        {"env", "LD_PRELOAD=" + library.string()}));
  for (const char* key : {"loss", "grad_norm"})
    CHECK(largest_error(folder.log("gpu/metrics.jsonl"), folder.log("cpu/metrics.jsonl"), key) < kSameSums);
}

TEST_CASE("an encoder's setting that cannot be obeyed is refused by name") {
  const auto [family, key, value] = GENERATE(table<std::string, std::string, std::string>({
      {"roberta", "pad_token_id", "null"},
      {"roberta", "is_decoder", "true"},
      {"xlm-roberta", "position_embedding_type", "relative_key"},
      {"modernbert", "classifier_pooling", "max"},
      {"modernbert", "num_attention_heads", "32"},
      {"modernbert", "is_causal", "true"},
  }));
  const Outcome outcome =
      EncoderFolder().preview(family, made_up_records("one", 6),
                              {"--task=classification", fmt::format("--config_overrides={}={}", key, value)});
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, has('"' + key + "\" "));
}

TEST_CASE("a preview marks all the tokens that mean pooling reads") {
  const std::string records = R"({"text": "sun oak", "label": "dry"})"
                              "\n"
                              R"({"text": "rain", "label": "wet"})"
                              "\n";
  const EncoderFolder folder;
  CHECK_THAT(folder.preview("modernbert-mean", records, {"--task=classification"}).out, has("[SEP]⟧"));
  CHECK_THAT(folder.preview("modernbert", records, {"--task=classification"}).out, has("⟦[CLS]⟧"));
}

TEST_CASE("the published encoders classify pairs of sentences as in transformers", "[full]") {
  const auto [model, delimiter] =
      GENERATE(table<std::string, std::string>({{"FacebookAI/roberta-base", "</s></s>"},
                                                {"FacebookAI/xlm-roberta-base", "</s></s>"},
                                                {"answerdotai/ModernBERT-base", "[SEP]"}}));
  INFO(model);
  const std::string records =
      R"({"text": "The job ended.", "second": "It is no longer running.", "label": "same"}
{"text": "Der Knoten fiel um 3 Uhr aus.", "second": "Alle Knoten  laufen.", "label": "other"}
{"text": "作业已经结束。", "second": "ﬁnished, ½ an hour ago 🙂", "label": "same"}
{"text": "Очередь пуста", "second": "Nobody's waiting", "label": "same"}
{"text": "A <mask> was\tdrained", "second": "Ça va très bien", "label": "other"}
{"text": "الشبكة بطيئة", "second": "नेटवर्क तेज़ है", "label": "other"}
)";
  const EncoderFolder folder;
  const std::string file = folder.write("records.jsonl", records);
  const Command task{"--task=classification", "--text_column_names=text,second",
                     "--text_column_delimiter=" + delimiter, "--model_name_or_path=" + model};
  const std::string trained = folder.train(
      "trained", records, task + kLora + Command{"--validation_file=" + file, "--learning_rate=0.0002"});
  const json answer = folder.open_in_transformers(
      {{"pairs", {{"folder", trained}, {"records", file}, {"tokenizer", model}}}})["pairs"];
  json ids;
  for (const json& example : parse_json_lines(
           run_ok(folder.command(Command{"preview", "--json", "--train_file=" + file} + task)).out))
    ids.push_back(example["input_ids"]);
  CHECK(ids == answer["ids"]);
  CHECK(largest_error({folder.log("trained/eval.jsonl").back()}, {answer}, "loss") < kSameSums);
}

}  // namespace
}  // namespace strain::test
