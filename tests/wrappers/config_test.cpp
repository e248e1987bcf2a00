// A wrapper's configuration: what its text model is built from, what is saved, and what is refused.
#include "tests/support/catch.h"
#include "tests/wrappers/tiny_wrapper.h"
#include "trainer/pretrained/wrapper.h"

namespace strain::test {
namespace {

using nlohmann::json;

Wrapper wrapper_in(const TinyWrapper& folder) {
  return Wrapper::of(Fields::read(folder / "model/config.json", "the configuration")).value();
}

}  // namespace

TEST_CASE("the wrapper decides the tying and the end tokens, and the text model the pad token") {
  const Fields text = wrapper_in(TinyWrapper(R"({"pad_token_id": 3, "text_config":
    {"tie_word_embeddings": false, "eos_token_id": 1, "pad_token_id": 2, "id2label": {"0": "stale"}}})"_json))
                          .text_config();
  CHECK(text.shown("tie_word_embeddings") == "true");
  CHECK(text.shown("eos_token_id") == "[256,7]");
  CHECK(text.shown("pad_token_id") == "2");
  CHECK(!text.has("id2label"));
  CHECK(wrapper_in(TinyWrapper(R"({"model_type": "qwen3_5"})"_json))
            .text_config()
            .shown("tie_word_embeddings") == "false");
}

TEST_CASE("each change to the text model's configuration is saved where transformers reads it") {
  const Wrapper wrapper = wrapper_in(TinyWrapper(R"({"text_config": {"final_logit_softcapping": 30}})"_json));
  Fields text = wrapper.text_config();
  text.set("dtype", "float32");
  text.set("vocab_size", "300");
  text.set("problem_type", "regression");
  text.set("eos_token_id", "299");
  text.erase("head_dim");
  json expected = tiny_gemma3();
  expected.merge_patch(R"({"dtype": "float32", "torch_dtype": "float32", "problem_type": "regression",
    "eos_token_id": 299, "tie_word_embeddings": true, "text_config": {"dtype": "float32", "vocab_size": 300,
    "eos_token_id": 299, "tie_word_embeddings": true, "head_dim": null, "final_logit_softcapping": 30}})"_json);
  CHECK(json::parse(wrapper.with_text_config(text).dump()) == expected);
}

TEST_CASE("what cannot be done with a wrapper is refused by name") {
  const auto [changes, flag, cause] = GENERATE(table<const char*, const char*, const char*>({
      {R"({"text_config": null})", "--task=sft", "--model_type gemma3_text"},
      {R"({"text_config": {"head_dim": "wide"}})", "--task=sft", R"("text_config.head_dim" is "wide")"},
      {R"({"model_type": "mistral3", "text_config": {"model_type": "llama"}})", "--task=sft",
       "mistral or ministral3"},
      {R"({"model_type": "mistral3", "quantization_config": {"quant_method": "fp8"}})", "--task=sft",
       "-BF16"},
      {R"({"model_type": "mistral3"})", "--task=reward", "no sequence classifier for a mistral3 model"},
      {"{}", "--config_overrides=final_logit_softcapping=30", R"(does not apply "final_logit_softcapping")"},
      {"{}", "--config_overrides=text_config.head_dim=2", "only the text model's settings"},
      {"{}", "--config_overrides=vision_config=null", "only the text model's settings"},
  }));
  const TinyWrapper folder(json::parse(changes));
  const Outcome outcome = folder.strain(Command{"plan", flag} + folder.model());
  CHECK(outcome.status != 0);
  CHECK_THAT(outcome.err, has(cause));
}

TEST_CASE("a wrapper's plan counts its text model, which is also what trains from scratch") {
  const TinyWrapper folder;
  const Outcome trained = folder.pretrain("out");
  REQUIRE_THAT(trained.err, has("so this is a gemma3_text model"));
  REQUIRE(trained.status == 0);
  const json config = json::parse(contents(folder / "out/config.json"));
  CHECK(config["architectures"] == json::array({"Gemma3ForCausalLM"}));
  CHECK(!config.contains("vision_config"));
  const auto count = [&](const char* name) {
    return json::parse(folder.strain({"plan", "--json", "--model_name_or_path", folder / name}).out)
        .at("parameters");
  };
  CHECK(count("model") == count("out"));
}

}  // namespace strain::test
