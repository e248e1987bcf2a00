// The records and the tokenizers' files that come with multimodal models.
#include "tests/support/catch.h"
#include "tests/wrappers/tiny_wrapper.h"

namespace strain::test {
namespace {

// As in Gemma 3's text models, the placeholder's id is one past the embedding's last row.
void add_tokenizer_settings(const TinyWrapper& folder) {
  auto settings = nlohmann::json::parse(contents(folder / "model/tokenizer_config.json"));
  settings["extra_special_tokens"] = {{"image_token", "<picture>"}};
  folder.write("model/tokenizer_config.json", settings.dump());
  folder.write(
      "model/chat_template.json",
      R"({"chat_template": "{% for m in messages %}{{ m.role }}> {{ m.content }}{{ eos_token }}{% endfor %})"
      R"({% if add_generation_prompt %}assistant> {% endif %}"})");
}

}  // namespace

TEST_CASE("a record with an image, a video or a sound is refused by name") {
  const auto [task, record, cause] = GENERATE(table<const char*, const char*, const char*>({
      {"--task=sft",
       R"({"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}]})",
       R"(the type "image_url")"},
      {"--task=sft", R"({"messages": [{"role": "tool", "content": [{"type": "audio", "audio": "a.wav"}]}]})",
       R"(the type "audio")"},
      {"--task=sft", R"({"prompt": "What?", "completion": "That.", "video": "a.mp4"})",
       R"("video" looks like an image)"},
      {"--task=sft", R"({"input_ids": [1, 2], "pixel_values": [[0.5]]})",
       R"("pixel_values" looks like an image)"},
      {"--task=dpo", R"({"prompt": "What?", "chosen": "A.", "rejected": "B.", "images": ["a.png"]})",
       R"("images" looks like an image)"},
      {"--task=clm", R"({"text": "See <picture>."})", R"("<picture>", which stands for an image)"},
  }));
  const TinyWrapper folder;
  add_tokenizer_settings(folder);
  const Outcome outcome = folder.strain(
      Command{"preview", task, "--train_file", folder.write("media.jsonl", record)} + folder.model());
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.err, has("media.jsonl, line 1") && has(cause));
}

TEST_CASE("the placeholder for images does not make the embedding grow, and no prompt may have an image") {
  const TinyWrapper folder;
  add_tokenizer_settings(folder);
  REQUIRE(folder.pretrain("out").status == 0);
  CHECK(nlohmann::json::parse(contents(folder / "out/config.json"))["vocab_size"] == 257);
  const Command generate{"generate", "--use_cpu", "--task=sft", "--model_name_or_path", folder / "out"};
  CHECK_THAT(folder.strain(generate, "See <picture>.\n").err, has("stands for an image"));
  CHECK_THAT(folder.strain(generate, R"({"prompt": "What?", "image": "a.png"})").err,
             has(R"("image" looks like an image)"));
}

TEST_CASE("the processor's chat template serves a tokenizer that has none, and does not outlive a new one") {
  const TinyWrapper folder;
  add_tokenizer_settings(folder);
  folder.write(
      "records.jsonl",
      R"({"messages": [{"role": "user", "content": "Hi."}, {"role": "assistant", "content": "Yes?"}]})");
  CHECK_THAT(folder.strain(Command{"preview"} + folder.data() + folder.model()).out, has("user> Hi."));
  REQUIRE(folder.pretrain("kept").status == 0);
  CHECK(contents(folder / "kept/chat_template.json") == contents(folder / "model/chat_template.json"));

  REQUIRE(folder.pretrain("new", {"--chat_template=plain"}).status == 0);
  REQUIRE(folder.strain(Command{"export", folder / "new", folder / "exported"} + folder.model()).status == 0);
  for (const std::string name : {"new", "exported"}) {
    CHECK(exists(folder.path() / name / "chat_template.jinja"));
    CHECK(!exists(folder.path() / name / "chat_template.json"));
  }
}

}  // namespace strain::test
