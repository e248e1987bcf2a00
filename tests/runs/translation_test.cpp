#include <fmt/core.h>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/support/json_lines.h"

namespace strain::test {
namespace {

using nlohmann::json;

struct TinyTranslator : TinyModel {
  TinyTranslator() : TinyModel("t5") {}

  Command translating() const {
    return {"--task=translation", "--source_lang=en_XX", "--target_lang=de", "--source_prefix=to de ",
            "--tokenizer_name=" + *this / ""};
  }

  Outcome preview(const std::string& name, const std::string& records, const Command& flags = {}) const {
    return run(on_cpu(), Command{"preview", "--json", "--config_name=" + *this / "",
                                 "--train_file=" + write(name, records)} +
                             translating() + flags);
  }
};

TEST_CASE_METHOD(TinyTranslator,
                 "translation follows Seq2SeqTrainer, also with LoRA, and its scores are sacreBLEU's") {
  const json expected = json::parse(test::run_ok({"env", "OMP_NUM_THREADS=1", python(), "-B",
                                                  source_dir() / "tests/runs/seq2seq_trainer.py", path()})
                                        .out);
  REQUIRE((expected["bleu"] > 5 && expected["bleu"] < 95));

  int runs = 0;
  for (const Place& place : {on_cpu(1), on_cpu(3), on_gpu(1)}) {
    const std::string records = *this / (place.ranks == 1 ? "nested.jsonl" : "flat.csv");
    for (const std::string start : {"start", "adapter"}) {
      const std::string output = fmt::format("out-{}", ++runs);
      const json& curve = expected[start];
      CAPTURE(output, start);
      run_ok(place, Command{"train", "--model_name_or_path=" + *this / start,
                            start == "adapter" ? "--use_peft=true" : "--use_peft=false",
                            "--train_file=" + records, "--output_dir=" + *this / output,
                            fmt::format("--per_device_train_batch_size={}", 6 / place.ranks),
                            "--max_steps=20", "--no_shuffle", "--learning_rate=0.005", "--adam_epsilon=1e-5",
                            "--logging_steps=1", "--zero_stage=3"} +
                        translating());
      const std::vector<json> steps = parse_json_lines(contents(*this / (output + "/metrics.jsonl")));
      REQUIRE(steps.size() == 20);
      // Both compute in fp32, so they differ by rounding errors that 20 steps of Adam have grown.
      for (size_t i = 0; i < steps.size(); ++i) {
        CHECK(steps[i]["loss"].get<double>() == Approx(curve["losses"].at(i).get<double>()).epsilon(1e-4));
        CHECK(steps[i]["grad_norm"].get<double>() ==
              Approx(curve["norms"].at(i).get<double>()).epsilon(1e-4));
      }
    }

    const Command trained = translating() + Command{"--model_name_or_path=" + *this / "trained",
                                                    "--max_length=12", "--num_beams=2"};
    const json scores =
        json::parse(run_ok(place, Command{"evaluate", "--json", "--validation_file=" + records,
                                          "--max_eval_samples=11", "--per_device_eval_batch_size=3"} +
                                      trained)
                        .out);
    for (const char* name : {"bleu", "chrf"})
      CHECK(scores[name].get<double>() == Approx(expected[name].get<double>()).epsilon(1e-12));

    run_ok(place, Command{"generate", "--input_file=" + records, "--output_file=" + *this / "texts.jsonl"} +
                      trained);
    const std::vector<json> written = parse_json_lines(contents(*this / "texts.jsonl"));
    for (size_t i = 0; i < expected["texts"].size(); ++i)
      CHECK(written.at(i)["completion"] == expected["texts"][i]);
  }
}

TEST_CASE_METHOD(TinyTranslator,
                 "a pair gives the same example in every layout, and a missing language is refused") {
  const std::string expected =
      preview("a.jsonl", R"({"translation": {"de": "ra se", "en": "ba", "fr": "go"}})").out;
  REQUIRE_THAT(expected, has("input_ids"));
  CHECK(preview("b.jsonl", R"({"id": 1, "en_XX": "ba", "DE": "ra se"})").out == expected);
  CHECK(preview("c.csv", "id,translation\n1,\"{\"\"en\"\": \"\"ba\"\", \"\"de\"\": \"\"ra se\"\"}\"\n").out ==
        expected);

  const Outcome blank =
      preview("d.jsonl", "{\"en\": \"ba\", \"de\": \"ra se\"}\n{\"en\": \"ba\", \"de\": null}\n");
  CHECK(blank.out == expected);
  CHECK_THAT(blank.err, has("for an empty text or translation"));
  CHECK_THAT(preview("e.jsonl", R"({"translation": {"en": "ba", "fr": "go"}})").err,
             has("e.jsonl, line 1: no text in the language \"de\"") && has("\"fr\"") && has("--target_lang"));
  CHECK_THAT(preview("f.jsonl", "{}", {"--target_lang=en_XX"}).err, has("needs two languages"));
}

}  // namespace
}  // namespace strain::test
