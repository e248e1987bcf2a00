// Tests strain generate --input_file. Its completions are compared with those of one prompt at a time, which
// families_test.cpp compares with transformers'.
#include <fmt/core.h>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/support/json_lines.h"

namespace strain::test {
namespace {

using nlohmann::json;

// Many of its tokens end a text, so that prompts finish at different times.
struct TinyWriter : TinyModel {
  explicit TinyWriter(const std::string& family = "llama") : TinyModel(family) {
    run_ok(on_cpu(), training(1, "model") + Command{"--max_steps=1"});
    write("model/generation_config.json",
          R"({"eos_token_id": [1, 10, 20, 30, 40, 50, 60, 70, 80], "max_new_tokens": 12})");
    std::string lines;
    for (const json& record : std::span(records).first(kPrompts)) {
      lines += json{{"prompt", record["text"]}}.dump() + '\n';
      prompts.push_back("--prompt=" + record["text"].get<std::string>());
    }
    write("in.jsonl", lines);
  }

  Command completing(const std::string& input = "in.jsonl", const std::string& output = "out.jsonl") const {
    return {"generate", "--model_name_or_path=" + *this / "model", "--input_file=" + *this / input,
            "--output_file=" + *this / output};
  }

  std::vector<json> completions(const Place& place, const Command& flags) const {
    run_ok(place, completing() + flags);
    std::vector<json> texts = parse_json_lines(contents(*this / "out.jsonl"));
    for (json& record : texts) record = json(record.at("completion"));
    return texts;
  }

  std::vector<json> one_at_a_time(const Command& flags) const {
    return parse_json_lines(
        run_ok(on_cpu(),
               Command{"generate", "--json", "--model_name_or_path=" + *this / "model"} + prompts + flags)
            .out);
  }

  static constexpr size_t kPrompts = 14;
  std::vector<json> records = parse_json_lines(contents(*this / "records.jsonl"));
  Command prompts;
};

TEST_CASE("a file's completions are those of single prompts, while prompts join and leave the batch") {
  const std::string family = GENERATE("t5", "mistral", "btlm");
  const TinyWriter model(family);
  for (const Command& way :
       {Command{"--per_device_eval_batch_size=4"}, Command{"--per_device_eval_batch_size=9", "--num_beams=3"},
        Command{"--per_device_eval_batch_size=5", "--do_sample"}}) {
    CAPTURE(family, way);
    const std::vector<json> expected = model.one_at_a_time(way);
    CHECK(model.completions(on_cpu(), way) == expected);
    if (way.size() == 1 || family == "t5") CHECK(model.completions(on_gpu(), way) == expected);
    if (way.back() != "--do_sample") continue;
    CHECK(model.completions(on_cpu(3), way) == expected);
    const auto [shortest, longest] =
        std::ranges::minmax(expected, {}, [](const json& text) { return text.dump().size(); });
    CHECK(shortest.dump().size() + 10 < longest.dump().size());
  }
}

TEST_CASE("a KV cache that outgrows its first size gives the same text as one that does not") {
  const TinyWriter model;
  // The cache starts with room for 256 tokens after the longest prompt. Only in the second file is that
  // enough.
  const std::string prompts = "{\"prompt\": \"ba\"}\n{\"prompt\": \"de\"}\n";
  const Command flags{"--min_length=272", "--max_length=272", "--num_beams=2"};
  model.write("in.jsonl", prompts);
  const std::vector<json> grown = model.completions(on_cpu(), flags);
  std::string long_prompt;
  for (int i = 0; i < 89; ++i) long_prompt += " fi";
  model.write("in.jsonl", prompts + json{{"prompt", long_prompt}}.dump());
  const std::vector<json> roomy = model.completions(on_cpu(), flags);
  CHECK(grown == std::vector(roomy.begin(), roomy.begin() + 2));
}

TEST_CASE("16-bit decoding on GPUs reads the cache in place with flash attention") {
  const TinyWriter model("mistral");
  for (const char* beams : {"--num_beams=1", "--num_beams=2"}) {
    const Command flags{"--fp16", "--per_device_eval_batch_size=4", beams};
    CHECK(model.completions(on_gpu(2), flags) == model.completions(on_cpu(), flags));
  }

  const Place dry{1,
                  {"env", "LD_PRELOAD=" + (build_dir() / "tests/lib/dry_cuda.so").string(),
                   "DRY_CUDA_TRACE=" + model / "trace"}};
  const auto flash_launches = [&](int tokens) {
    std::filesystem::remove(model / "trace");
    model.run_ok(dry, model.completing() + Command{"--bf16", fmt::format("--max_new_tokens={}", tokens)});
    return occurrences(contents(model / "trace"), "flash_fwd");
  };
  constexpr int kLayers = 2;
  CHECK(flash_launches(5) - flash_launches(2) >= 3 * kLayers);
}

TEST_CASE_METHOD(TinyWriter,
                 "records come back in order with their other fields, and conversations get the template") {
  write(
      "chats.jsonl",
      R"({"id": 123456789012345678901234567890, "messages": [{"role": "user", "content": "ba de"}], "z": {"b": [1.5, null], "a": "é\n"}}
{"prompt": "ba de", "completion": "fi"}
)");
  const Command chat{
      "--chat_template={% for m in messages %}go {{ m.content }} {% endfor %}{% if add_generation_prompt "
      "%}ku{% endif %}"};
  const Outcome outcome = run_ok(on_cpu(3), completing("chats.jsonl") + chat);
  CHECK(occurrences(outcome.err, "is kept as \"original_completion\"") == 1);
  const std::string answer =
      run_ok(
          on_cpu(),
          Command{"generate", "--json", "--model_name_or_path=" + *this / "model", "--prompt=ba de"} + chat)
          .out;
  CHECK(
      contents(*this / "out.jsonl") ==
      fmt::format(
          R"({{"id": 123456789012345678901234567890, "messages": [{{"role": "user", "content": "ba de"}}], "z": {{"b": [1.5, null], "a": "é\n"}}, "completion": {0}}}
{{"prompt": "ba de", "original_completion": "fi", "completion": {0}}}
)",
          json::parse(answer).dump()));
  CHECK_FALSE(std::filesystem::exists(*this / "out.jsonl.progress"));

  write("table.csv", "id,question\n7,ba de\n");
  run_ok(on_cpu(), completing("table.csv") + chat + Command{"--text_column=question"});
  CHECK(json::parse(contents(*this / "out.jsonl")) ==
        json{{"id", "7"}, {"question", "ba de"}, {"completion", json::parse(answer)}});
}

TEST_CASE_METHOD(TinyWriter,
                 "a run that fails keeps the earlier output, and the next one uses its completions") {
  const std::vector<json> expected = completions(on_cpu(), {});
  const std::string good = contents(*this / "out.jsonl");
  // The limit on the size of files, in blocks of 512 bytes, is enough for the progress but not for the
  // output.
  REQUIRE(good.size() > 2048);
  const Place small_disk{1, {"sh", "-c", R"(ulimit -f 4; "$@" 2>&1 | cat)", "sh"}, {"--use_cpu"}};
  CHECK_THAT(run(small_disk, completing()).out, has("out.jsonl: cannot write it"));
  CHECK(contents(*this / "out.jsonl") == good);

  const std::string progress = contents(*this / "out.jsonl.progress");
  const std::string torn = progress.substr(0, progress.size() - 3);
  write("out.jsonl.progress", torn);
  CHECK_THAT(run_ok(on_cpu(2), completing()).out, has("has completed 13 of the 14"));
  CHECK(contents(*this / "out.jsonl") == good);

  write("out.jsonl.progress", progress);
  CHECK_THAT(run_ok(on_cpu(), completing() + Command{"--num_beams=2"}).out, has("has completed 0 of the 14"));
}

TEST_CASE_METHOD(TinyWriter, "bad files and flags are refused once, and change nothing") {
  write("out.jsonl", "earlier");
  write("column.jsonl", "{\"prompt\": \"ba\"}\n{\"question\": \"ba\"}\n");
  write("chat.jsonl", R"({"messages": [{"role": "user", "content": "ba"}]})");
  write("null.jsonl", R"({"prompt": null})");
  write("taken.jsonl.progress", "mine");
  for (const auto& [arguments, message] : std::vector<std::pair<Command, const char*>>{
           {completing("chat.jsonl"), "chat.jsonl, line 1: the record is a conversation"},
           {completing() + Command{"--max_length=5"}, "in.jsonl, line 1: max_length is 5"},
           {completing("null.jsonl"), "line 1: the prompt is null"},
           {completing("in.jsonl", "in.jsonl"), "would replace the input"},
           {completing("in.jsonl", "model"), "not a regular file"},
           {completing("in.jsonl", "out.csv"), "as JSON Lines"},
           {completing("in.jsonl", "absent/out.jsonl"), "cannot write it"},
           {completing("in.jsonl", "taken.jsonl"), "did not write the file"},
           {completing() + Command{"--prompt=ba"}, "both give the prompts"},
           {{"generate", "--model_name_or_path=m", "--input_file=f"}, "--output_file is required"}}) {
    CHECK_THAT(run(on_cpu(), arguments).err, has(message));
  }
  const Outcome refused = run(on_cpu(2), completing("column.jsonl"));
  CHECK(refused.status == 1);
  CHECK(occurrences(refused.err, "column.jsonl, line 2: no column \"prompt\"") == 1);
  CHECK(contents(*this / "out.jsonl") == "earlier");
  CHECK(contents(*this / "taken.jsonl.progress") == "mine");
}

}  // namespace
}  // namespace strain::test
