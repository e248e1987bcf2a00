// Tests the flags that come from TRL, and compares them with TRL itself.
#include "tests/recipes/workspace.h"
#include "tests/unit/config/command.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Writes a tokenizer that has a chat template, and tokens that the model's lacks.
void write_donor(const RecipeWorkspace& folder) {
  std::filesystem::copy(folder / "model", folder / "donor");
  folder.write("donor/tokenizer_config.json",
               R"({"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<end>",
      "added_tokens_decoder": {"257": {"content": "<end>", "special": true}, "258": {"content": "<think>"}}})");
  folder.write("donor/chat_template.jinja",
               "{% for m in messages %}{{ m.role }}:{{ m.content }}<end>{% endfor %}{{ 'assistant:' if "
               "add_generation_prompt }}");
}

void check_mixture(const RecipeWorkspace& folder, const std::string& keys, const json& trls) {
  CAPTURE(keys);
  const std::vector<std::string> texts = folder.training_texts(keys);
  // TRL's held-out records are another random choice each time, so only their number can be compared.
  CHECK(texts.size() == trls["train"].size());
  if (!trls.contains("test")) CHECK(json(texts) == trls["train"]);
}

void check_schedule(const json& question, const json& rates) {
  CAPTURE(question);
  const TrainFlags flags = train(
      fmt::format("--learning_rate 0.01 --warmup_steps 3 --lr_scheduler_type {} --lr_scheduler_kwargs {}",
                  question[0].get<std::string>(), question[1].dump()));
  const Schedule schedule = resolve_settings(flags.engine, 1).schedule;
  for (int64_t update = 1; update <= 20; ++update)
    CHECK(schedule(update, 20) == Approx(rates.at(update - 1).get<double>()).epsilon(1e-12).margin(1e-16));
}

// `record` is what runs.jsonl says of a run with strain's defaults.
void check_defaults_are_documented(const json& record, const json& trls) {
  json ours = record["inputs"];
  ours.update(record["settings"]);
  ours.update({{"learning_rate", ours["peak_learning_rate"]},
               {"lr_scheduler_type", ours["schedule"]},
               {"max_length", ours["max_seq_length"]},
               {"bf16", ours["precision"] == "bf16"},
               {"activation_checkpointing", ours["gradient_checkpointing"]}});
  const std::string page = contents(source_dir() / "docs/coming-from-trl.md");
  const size_t start = page.find("\n## Defaults");
  const std::string table = page.substr(start, page.find("\n## ", start + 1) - start);
  int compared = 0;
  for (const auto& [name, value] : trls.items()) {
    if (!ours.contains(name) || name == "max_steps")
      continue;  // runs.jsonl has the resulting number of steps
    // This run has no adapter and no choice of losses, so it records no value for their settings.
    if (name.starts_with("lora_") || name == "loss_type") continue;
    ++compared;
    CAPTURE(name, value, ours[name]);
    CHECK((ours[name] == value || table.find('`' + name + '`') != std::string::npos));
  }
  CHECK(compared > 25);
}

TEST_CASE_METHOD(
    RecipeWorkspace,
    "mixtures, schedules and a borrowed template are TRL's, and the other defaults are documented") {
  write_texts("a.jsonl", 'a', 37);
  write_texts("b.jsonl", 'b', 10);
  write_texts("c/train.jsonl", 'c', 25);
  const std::string parts =
      "datasets:\n- {{path: json, data_files: [a.jsonl, b.jsonl], fraction: {}}}\n- {{path: c, fraction: "
      "{}}}\n";
  const auto shared = [&](const char* first, const char* second) {
    return fmt::format(fmt::runtime(parts), first, second);
  };
  const std::vector<std::string> mixtures{shared("null", "null"), shared("0.8", "0.2"), shared("1", "2"),
                                          shared("0", "1"), shared("0.6", "0.4") + "test_split_size: 0.13\n"};
  json questions =
      R"({"schedules": [["cosine_with_min_lr", {"min_lr_rate": 0.1}], ["cosine", {"num_cycles": 1.5}],
                                     ["cosine_with_min_lr", {"min_lr": 0.002, "num_cycles": 1}]],
      "conversation": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "<think>Yes"}]})"_json;
  for (size_t i = 0; i < mixtures.size(); ++i)
    questions["mixtures"].push_back(write(fmt::format("{}.yaml", i), mixtures[i]));
  write("questions.json", questions.dump());
  write_donor(*this);
  write("chat.jsonl", json{{"messages", questions["conversation"]}}.dump());
  const std::string borrowing = "train_file: chat.jsonl\nchat_template_path: donor\n";
  succeed("train --max_steps 1 --output_dir borrowed", borrowing);

  run_ok({"env", "-C", path(), "HF_HOME=" + *this / "hf", "HF_HUB_OFFLINE=1", python(),
          source_dir() / "tests/recipes/oracle.py"});
  const json answers = json::parse(contents(*this / "answers.json"));
  for (size_t i = 0; i < mixtures.size(); ++i) check_mixture(*this, mixtures[i], answers["mixtures"].at(i));
  for (size_t i = 0; i < questions["schedules"].size(); ++i)
    check_schedule(questions["schedules"][i], answers["schedules"].at(i));
  CHECK(parse_json_lines(succeed("preview --json", borrowing).out).at(0)["input_ids"] ==
        answers["borrowed"]["ids"]);
  CHECK(answers["borrowed"]["exported_eos"] == answers["borrowed"]["eos"]);

  const Outcome plain =
      strain(config::split("train --task sft --config_name model --tokenizer_name model --use_cpu "
                           "--train_file b.jsonl --output_dir plain"));
  REQUIRE(plain.status == 0);
  check_defaults_are_documented(log("plain/runs.jsonl").front(), answers["defaults"]);
}

TEST_CASE("the flag --dtype chooses the precision unless another flag has") {
  const auto precision = [](const std::string& flags) {
    return resolve_settings(train(flags).engine, 1).precision;
  };
  CHECK(precision("--torch_dtype bfloat16") == DType::kBf16);
  CHECK(precision("--dtype float16 --bf16 false") == DType::kFp16);
  CHECK(precision("--dtype float32 --bf16") == DType::kBf16);
  CHECK(precision("--dtype bfloat16 --fp16") == DType::kFp16);
  CHECK(train("--dtype bfloat16 --bf16").notes.empty());
  CHECK_THAT(lines(train("--dtype auto").notes), has("--dtype auto has no effect"));
  CHECK_THROWS_WITH(train("--dtype int8"), has("bfloat16, float16, float32 or auto"));
}

TEST_CASE("the 8-bit and paged names of AdamW are accepted, and the run says that it is exact") {
  for (const std::string name : {"adamw_8bit", "adamw_bnb_8bit", "paged_adamw_8bit", "paged_adamw_32bit"})
    CHECK_THAT(lines(train("--optim " + name).notes), has(name + " runs strain's exact AdamW"));
  CHECK_THROWS_WITH(train("--optim paged_lion_8bit"), has("is not supported"));
}

TEST_CASE("a schedule's arguments must suit it") {
  CHECK_THROWS_WITH(train("--lr_scheduler_type cosine_with_min_lr"),
                    has("needs either min_lr or min_lr_rate"));
  CHECK_THROWS_WITH(train(R"(--lr_scheduler_type cosine --lr_scheduler_kwargs {"min_lr":0})"),
                    has("does not take"));
  CHECK_THROWS_WITH(configured("scheduler: {type: 'WarmupCosineLR'}",
                               R"(--lr_scheduler_type cosine --lr_scheduler_kwargs {"num_cycles":2})"),
                    has("--lr_scheduler_kwargs"));
}

TEST_CASE_METHOD(RecipeWorkspace,
                 "the flag --eos_token ends each text and the export with a token of the vocabulary") {
  write_texts("a.jsonl", 'a', 1);
  const std::string keys = "train_file: a.jsonl\neos_token: '!'\n";
  CHECK(training_texts(keys) == std::vector<std::string>{"a0!"});
  succeed("train --max_steps 1", keys);
  CHECK(json::parse(contents(*this / "out/tokenizer_config.json"))["eos_token"] == "!");
  CHECK(json::parse(contents(*this / "out/config.json"))["eos_token_id"] == 0);
  CHECK_THAT(attempt("preview --eos_token <new>", keys).err,
             has("--eos_token \"<new>\" is not in the vocabulary"));
  succeed("preview --eos_token <new> --add_special_tokens <new>", keys);
  CHECK_THAT(attempt("preview --chat_template_path model", keys).err, has("that model has no chat template"));
}

TEST_CASE_METHOD(RecipeWorkspace,
                 "a checkpoint with only the model has the same weights, and a resume from it is refused") {
  write_texts("a.jsonl", 'a', 8);
  const std::string keys = "train_file: a.jsonl\nmax_steps: 3\nsave_steps: 1\nsave_total_limit: 2\n";
  succeed("train --output_dir whole", keys);
  succeed("train --save_only_model", keys);
  CHECK_FALSE(std::filesystem::exists(path() / "out/checkpoint-1"));
  CHECK_FALSE(std::filesystem::exists(path() / "out/checkpoint-2/optimizer"));
  const std::string file = "/checkpoint-2/model-00002-of-00003.safetensors";
  CHECK((contents(*this / ("out" + file)) == contents(*this / ("whole" + file))));
  CHECK(strain({"export", "out/checkpoint-2", "exported"}).status == 0);

  succeed("train --save_only_model", keys);
  CHECK_THAT(attempt("train --save_only_model --max_steps 4", keys).err,
             has("it was saved with --save_only_model"));
  CHECK(losses("out") == losses("whole"));
}

TEST_CASE_METHOD(RecipeWorkspace,
                 "a run that saves only the model still saves everything when it is stopped") {
  write_texts("a.jsonl", 'a', 8);
  const std::string keys = "train_file: a.jsonl\nmax_steps: 100000\nsave_only_model: true\n";
  const char* stop_after_first_step =
      R"("$@" & until [ -s "$0" ] || ! kill -0 $!; do sleep 0.05; done; kill $!; wait $!)";
  const Outcome stopped =
      attempt("train", keys, {"sh", "-c", stop_after_first_step, *this / "out/metrics.jsonl"});
  REQUIRE_THAT(stopped.out, has("the same command resumes"));
  const size_t steps = losses("out").size();
  CHECK_THAT(succeed(fmt::format("train --max_steps {}", steps + 1), keys).out,
             has(fmt::format("after step {}", steps)));
}

TEST_CASE_METHOD(RecipeWorkspace, "NEFTune changes the training loss, and never the held-out loss") {
  write_texts("a.jsonl", 'a', 8);
  const std::string keys = "train_file: a.jsonl\nvalidation_file: a.jsonl\nmax_steps: 1\nlearning_rate: 0\n";
  succeed("train --output_dir plain", keys);
  succeed("train --neftune_noise_alpha 5", keys);
  CHECK(losses("out").at(0) != Approx(losses("plain").at(0)).epsilon(1e-4));
  CHECK(log("out/eval.jsonl").back()["loss"] == log("plain/eval.jsonl").back()["loss"]);
}

}  // namespace
}  // namespace strain::test
