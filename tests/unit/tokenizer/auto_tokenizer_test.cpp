// AutoTokenizer rebuilds a tokenizer from its class, its settings and the model's type. These tests check
// that strain gives the same ids, both when it reads a folder and when it exports one.
#include <fmt/format.h>

#include "tests/support/catch.h"
#include "tests/unit/tokenizer/fixtures.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

struct Source {
  const char* shape;  // a key of for_classes() in shapes.py
  const char* tokenizer_class;
  const char* model_type;
  const char* settings = "";
};

// For these, strain gives the same ids as AutoTokenizer.
constexpr Source kMatchingSources[]{
    {"gpt2", "GPT2Tokenizer", "gpt2", R"("add_prefix_space": true)"},
    {"gpt2", nullptr, "gpt2",
     R"("add_prefix_space": true, "bos_token": "<s>", "eos_token": "</s>", "unk_token": null)"},
    {"gpt2", "PreTrainedTokenizerFast", "llama", R"("add_prefix_space": true, "add_bos_token": true)"},
    {"gpt2", "RobertaTokenizer", "llama"},
    {"gpt2", "GPTNeoXTokenizer", "llama", R"("add_prefix_space": true)"},
    {"digits", "GPT2TokenizerFast", "llama", R"("add_eos_token": true)"},
    {"llama2", "LlamaTokenizer", "llama"},
    {"llama2", "LlamaTokenizer", "llama", R"("legacy": true)"},
    {"llama2", "LlamaTokenizerFast", "llama", R"("add_prefix_space": false)"},
    {"llama2", "LlamaTokenizer", "mistral", R"("legacy": false)"},
    {"llama2", "CodeLlamaTokenizer", "llama", R"("legacy": true)"},
    {"mistral", "LlamaTokenizer", "mistral"},
    {"llama3", "LlamaTokenizerFast", "llama", R"("unk_token": null)"},
    {"qwen", "Qwen2Tokenizer", "qwen3", R"("add_prefix_space": true)"},
    {"qwen", "LlamaTokenizerFast", "qwen2",
     R"("bos_token": null, "eos_token": "<|im_end|>", "unk_token": null)"},
    {"qwen3_5", "Qwen2Tokenizer", "qwen3_5"},
    {"qwen", "TokenizersBackend", "qwen3_5_moe"},
    {"gemma", "GemmaTokenizer", "gemma"},
    {"gemma3", "GemmaTokenizer", "gemma4", R"("add_bos_token": true)"},
    {"llama2", "LlamaTokenizer", "mistral3", R"("legacy": false)"},
    {"bert", "BertTokenizer", "bert", R"("do_lower_case": true, "tokenize_chinese_chars": false)"},
    {"bert", "BertTokenizerFast", "bert", R"("do_lower_case": false, "strip_accents": true)"},
    {"large", "PreTrainedTokenizerFast", "mistral", R"("fix_mistral_regex": true)"}};

// For these, the class would garble the text, so strain uses tokenizer.json unchanged.
constexpr Source kMismatchedSources[]{{"llama3", "GPT2Tokenizer", "llama"},
                                      {"llama2", "LlamaTokenizer", "qwen2"},
                                      {"llama2", "GemmaTokenizer", "llama"},
                                      {"bert", "BertTokenizer", "bert"}};

ExportedFile model_config(std::string_view model_type) {
  return {"config.json", json{{"model_type", model_type}}.dump()};
}

void save_class_shapes(const ScratchDir& dir) {
  ask_oracle("save_shapes", {{"kind", "for_classes"}, {"into", dir.path()}});
}

std::vector<std::string> write_sources(const ScratchDir& dir, const char* group,
                                       std::span<const Source> sources) {
  std::vector<std::string> folders;
  for (const Source& source : sources) {
    json settings = json::parse(fmt::format("{{{}}}", source.settings));
    if (source.tokenizer_class != nullptr) settings["tokenizer_class"] = source.tokenizer_class;
    folders.push_back(write_files(dir, fmt::format("{}-{}-{}", group, folders.size(), source.shape),
                                  {{"tokenizer.json", contents(dir.path() / source.shape / "tokenizer.json")},
                                   {"tokenizer_config.json", settings.dump()},
                                   model_config(source.model_type)}));
  }
  return folders;
}

void check_ids(const Tokenizer& tokenizer, const json& texts, const json& expected) {
  REQUIRE(texts.size() > 500);
  for (size_t i = 0; i < texts.size(); ++i) {
    if (const json ids = tokenizer.encode(texts[i].get<std::string>()); ids != expected[i]) {
      FAIL_CHECK(texts[i].dump(-1, ' ', true) << " gives " << ids << ", not " << expected[i]);
      return;
    }
  }
}

// Exports each source for each model type, and checks the ids that AutoTokenizer gives for the export.
void check_exports_beside(const ScratchDir& dir, const std::vector<std::string>& sources,
                          const std::vector<std::string>& model_types) {
  std::vector<std::string> exports;
  std::vector<std::shared_ptr<Tokenizer>> trained;
  for (const std::string& source : sources) {
    const auto tokenizer = std::make_shared<Tokenizer>(source);
    for (const std::string& model_type : model_types) {
      std::vector<ExportedFile> files = tokenizer->exported_files("", model_type);
      files.push_back(model_config(model_type));
      exports.push_back(write_files(dir, fs::path(source).filename().string() + "-as-" + model_type, files));
      trained.push_back(tokenizer);
    }
  }
  const json loaded = ask_oracle("auto_encode", exports);
  for (size_t i = 0; i < exports.size(); ++i) {
    CAPTURE(exports[i]);
    const json& answer = loaded["folders"][i];
    check_ids(*trained[i], loaded["texts"], answer["ids"]);
    CHECK((answer.value("trusted_ids", answer["ids"]) == answer["ids"]));
    CHECK(json(trained[i]->named_special_tokens()) == answer["tokens"]);
    CHECK(Tokenizer(exports[i]).fingerprint() == trained[i]->fingerprint());
  }
}

TEST_CASE("the settings of a tokenizer's class overrule its tokenizer.json") {
  const fs::path cases = source_dir() / "tests/unit/tokenizer/cases";
  CHECK(Tokenizer(cases / "prefix-space").encode("the") == Ids{271});
  CHECK(Tokenizer(cases / "llama-spaces").encode("<s>user hi") == Ids{1, 1, 295, 275, 266, 267});
}

TEST_CASE("a model's folder gives the ids of AutoTokenizer") {
  const ScratchDir dir;
  save_class_shapes(dir);
  std::vector<std::string> folders = write_sources(dir, "matching", kMatchingSources);
  for (const char* name : {kT5, kBert, kGpt2, kSmolLm}) folders.push_back(hub_folder(name));
  const json loaded = ask_oracle("auto_encode", folders);
  for (size_t i = 0; i < folders.size(); ++i) {
    CAPTURE(folders[i]);
    check_ids(Tokenizer(folders[i]), loaded["texts"], loaded["folders"][i]["ids"]);
  }
}

TEST_CASE("tokenizer.json is used unchanged if the tokenizer class does not match it") {
  const ScratchDir dir;
  save_class_shapes(dir);
  const std::vector<std::string> folders = write_sources(dir, "mismatched", kMismatchedSources);
  const std::string text = " The License, Version 2004\n\n1. Definitions";
  for (size_t i = 0; i < folders.size(); ++i) {
    CAPTURE(folders[i]);
    CHECK(Tokenizer(folders[i]).encode_without_special_tokens(text) ==
          Tokenizer(dir / kMismatchedSources[i].shape).encode_without_special_tokens(text));
  }
}

TEST_CASE("AutoTokenizer gives an export the ids that it was trained on, whatever the model's type") {
  const ScratchDir dir;
  save_class_shapes(dir);
  std::vector<std::string> sources = write_sources(dir, "matching", kMatchingSources);
  for (const std::string& folder : write_sources(dir, "mismatched", kMismatchedSources))
    sources.push_back(folder);
  check_exports_beside(dir, sources, {"llama", "mistral", "qwen2", "qwen3_5"});
}

TEST_CASE("AutoTokenizer gives the same ids from the export of a real tokenizer, for every model type",
          "[full]") {
  const ScratchDir dir;
  std::vector<std::string> sources{write_files(dir, "pieces", {hub_file(kT5, "spiece.model")})};
  for (const char* name : {kT5, "google/flan-t5-small", kBert, kGpt2, kSmolLm})
    sources.push_back(hub_folder(name));
  check_exports_beside(dir, sources, {"bert", "btlm", "gpt2", "llama", "mistral", "qwen2", "qwen3", "t5"});
}

TEST_CASE("named chat templates and special tokens are those of transformers, also in an export") {
  const ScratchDir dir;
  const ExportedFile pipeline{
      "tokenizer.json", contents(source_dir() / "tests/unit/tokenizer/cases/llama-spaces/tokenizer.json")};
  const ExportedFile settings{"tokenizer_config.json",
                              R"({"tokenizer_class": "LlamaTokenizer", "boi_token": "<boi>",
      "extra_special_tokens": {"image_token": "<image>"},
      "chat_template": [{"name": "tool_use", "template": "listed tools"}, {"name": "default", "template": "listed"}]})"};
  const ExportedFile own{"chat_template.jinja", "own"},
      tools{"additional_chat_templates/tool_use.jinja", "own tools"};
  std::vector<std::string> folders{write_files(dir, "listed", {pipeline, settings}),
                                   write_files(dir, "one", {pipeline, settings, own}),
                                   write_files(dir, "several", {pipeline, settings, own, tools})};
  folders.push_back(write_files(dir, "export", Tokenizer(folders[2]).exported_files()));
  folders.push_back(write_files(dir, "replaced", Tokenizer(folders[2]).exported_files("new")));
  const json loaded = ask_oracle("auto_encode", folders)["folders"];
  for (size_t i = 0; i < folders.size(); ++i) {
    CAPTURE(folders[i]);
    const Tokenizer tokenizer(folders[i]);
    CHECK(json::array({tokenizer.chat_template(), tokenizer.chat_template(true)}) == loaded[i]["templates"]);
    CHECK(json(tokenizer.named_special_tokens()) == loaded[i]["tokens"]);
  }
  CHECK(loaded[3] == loaded[2]);
  CHECK(loaded[4]["templates"] == json::array({"new", "new"}));
  const Tokenizer tokenizer(folders[0]);
  CHECK(tokenizer.decode_with_special_tokens(tokenizer.encode_without_special_tokens("a<image>b</s>")) ==
        "a<image>b</s>");
}

}  // namespace
}  // namespace strain::test
