#include <zlib.h>

#include <future>
#include <sstream>

#include "tests/support/catch.h"
#include "tests/unit/tokenizer/fixtures.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

void check_cases(const Tokenizer& tokenizer, const json& expected) {
  CHECK(tokenizer.vocabulary_size() == expected["size"].get<int64_t>());
  REQUIRE(expected["cases"].size() > 500);
  for (const json& each : expected["cases"]) {
    const auto& text = each[0].get_ref<const std::string&>();
    const Ids ids = each[1];
    const Encoding cut = tokenizer.encode_truncated(text, 6);
    const json found{text, tokenizer.encode(text), tokenizer.decode(ids), cut.ids,
                     tokenizer.encode_without_special_tokens(text)};
    if (found != each) REQUIRE(found.dump(-1, ' ', true) == each.dump(-1, ' ', true));
    REQUIRE(cut.was_truncated == (ids.size() > 6));
  }
  for (const json& each : expected["random_ids"]) {
    INFO(each[0].dump());
    REQUIRE(tokenizer.decode(each[0].get<Ids>()) == each[1].get<std::string>());
  }
}

// Loads only the folder's tokenizer.json. Without settings beside it, no tokenizer class overrides its
// stages.
Tokenizer from_pipeline_alone(const fs::path& folder) {
  const ScratchDir dir;
  fs::copy_file(folder / "tokenizer.json", dir / "tokenizer.json");
  return Tokenizer(dir.path());
}

void check_against_tokenizers(const std::string& folder, int count = 1000) {
  CAPTURE(folder);
  check_cases(from_pipeline_alone(folder), ask_oracle("encode", {{"folder", folder}, {"count", count}}));
}

void check_in_bulk(const std::string& folder, const std::vector<std::string>& texts) {
  const std::vector<uLong> expected = ask_oracle("encode_in_bulk", {{"folder", folder}, {"texts", texts}});
  REQUIRE(expected.size() > 5000);
  const Tokenizer tokenizer = from_pipeline_alone(folder);
  for (size_t i = 0; i < texts.size(); ++i) {
    const Ids ids = tokenizer.encode(texts[i]);
    const std::string bytes =
        std::string(reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(int32_t)) +
        tokenizer.decode(ids);
    if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != expected[i]) {
      FAIL(folder << " differs on " << json(texts[i]).dump(-1, ' ', true));
    }
  }
}

void check_roles(const Tokenizer& tokenizer, const json& expected) {
  CHECK(tokenizer.vocabulary_size() == expected["size"].get<int64_t>());
  const auto as_json = [](const auto& value) { return value ? json(*value) : json(); };
  const auto& [bos, eos, unk, sep, pad, cls, mask] = tokenizer.roles();
  json roles;
  for (const auto& id : {bos, eos, unk, sep, pad, cls, mask}) roles.push_back(as_json(id));
  CHECK(roles == expected["roles"]);
  CHECK(as_json(tokenizer.model_max_length()) == expected["limit"]);
  Ids special;
  for (int32_t id = -1; id <= tokenizer.vocabulary_size(); ++id) {
    if (tokenizer.is_special(id)) special.push_back(id);
  }
  CHECK(special == expected["special"].get<Ids>());
}

void check_against_transformers(const Tokenizer& tokenizer, const json& expected) {
  check_roles(tokenizer, expected);
  check_cases(tokenizer, expected);
  for (size_t i = 0; i < expected["cases"].size(); ++i) {
    REQUIRE(tokenizer.readable(expected["cases"][i][1].get<Ids>()) ==
            expected["readable"][i].get<std::string>());
  }
}

std::vector<std::string> shapes(const ScratchDir& dir, const char* kind,
                                const json& arguments = json::array()) {
  return ask_oracle("save_shapes", {{"kind", kind}, {"into", dir.path()}, {"arguments", arguments}});
}

TEST_CASE("ids and decoded text equal those of tokenizers on awkward text") {
  check_against_tokenizers(
      hub_folder(GENERATE(as<std::string>{}, kT5, kBert, "google-bert/bert-base-uncased", kGpt2, kSmolLm)));
}

TEST_CASE(
    "ids equal those of tokenizers for tokenizers built like those of Llama 2 and 3, Mistral and Qwen") {
  const ScratchDir dir;
  for (const std::string& folder : shapes(dir, "families")) check_against_tokenizers(folder);
}

TEST_CASE("ids equal those of tokenizers with added tokens and other stages", "[full]") {
  const ScratchDir dir;
  for (const std::string& folder : shapes(dir, "stages")) check_against_tokenizers(folder);
  for (const std::string& folder : shapes(dir, "t5_variants", json::array({hub_folder(kT5)}))) {
    check_against_tokenizers(folder, 3000);
  }
}

TEST_CASE("ids equal those of tokenizers on all of the corpus", "[full]") {
  std::vector<std::string> lines;
  for (const char* kind : {"mlm", "sft", "summarization"}) {
    for (const auto& file : fs::directory_iterator(corpus_dir() / "text" / kind)) {
      std::istringstream text(contents(file.path()));
      for (std::string line; std::getline(text, line);) lines.push_back(line);
    }
  }
  const ScratchDir dir;
  std::vector<std::string> folders = shapes(dir, "families");
  for (const char* name :
       {kT5, "google/flan-t5-small", kBert, "google-bert/bert-base-uncased", kGpt2, kSmolLm}) {
    folders.push_back(hub_folder(name));
  }
  for (const std::string& folder : folders) check_in_bulk(folder, lines);
}

TEST_CASE("ids equal those of tokenizers around every character", "[full]") {
  const ScratchDir dir;
  shapes(dir, "families");
  check_in_bulk(hub_folder(kBert), ask_oracle("around_each_character", "a@a"));
  check_in_bulk(hub_folder("google-bert/bert-base-uncased"), ask_oracle("around_each_character", "a@a"));
  check_in_bulk(hub_folder(kSmolLm), ask_oracle("around_each_character", "  @'s"));
  check_in_bulk(dir / "qwen", ask_oracle("around_each_character", "가@ a\u0301@\u0323"));
}

// Writes folders that have no tokenizer.json, with settings in each of the forms that transformers has used.
std::vector<std::string> older_folders(const ScratchDir& dir) {
  const auto settings = [](const char* text) { return ExportedFile{"tokenizer_config.json", text}; };
  const ExportedFile words = hub_file(kBert, "vocab.txt"), pieces = hub_file(kT5, "spiece.model");
  const ExportedFile vocabulary = hub_file(kGpt2, "vocab.json"), merges = hub_file(kGpt2, "merges.txt");
  ask_oracle("save_sentencepiece", dir / "model");
  const ExportedFile model{"tokenizer.model", contents(dir / "model")};
  return {
      write_files(dir, "run-b",
                  {words,
                   settings(R"({"do_lower_case": false, "model_max_length": 512})"),
                   {"config.json", R"({"model_type": "electra"})"}}),
      write_files(dir, "uncased",
                  {words,
                   settings(R"({"tokenizer_class": "BertTokenizer", "strip_accents": false,
          "tokenize_chinese_chars": false, "clean_up_tokenization_spaces": true, "model_max_length": 1e30})"),
                   {"added_tokens.json", R"({"<sep>": 28997, "Straße": 28996})"}}),
      write_files(dir, "run-c",
                  {vocabulary,
                   merges,
                   settings(R"({"tokenizer_class": "GPT2Tokenizer",
          "clean_up_tokenization_spaces": true, "add_bos_token": true, "add_prefix_space": true})"),
                   {"special_tokens_map.json",
                    R"({"pad_token": {"content": "<pad>", "lstrip": true, "normalized": false}})"}}),
      write_files(dir, "qwen2", {vocabulary, merges, settings(R"({"tokenizer_class": "Qwen2Tokenizer",
          "additional_special_tokens": ["<|im_end|>"]})")}),
      write_files(dir, "llama",
                  {model, settings(R"({"tokenizer_class": "LlamaTokenizer", "add_bos_token": true})")}),
      write_files(dir, "legacy", {model, settings(R"({"tokenizer_class": "LlamaTokenizer", "legacy": true,
          "add_eos_token": true})")}),
      write_files(dir, "t5", {pieces, settings(R"({"tokenizer_class": "T5Tokenizer", "added_tokens_decoder": {
          "32100": {"content": "<sep>", "special": true, "normalized": false},
          "32101": {"content": "[L]", "special": false, "normalized": true, "lstrip": true}}})")})};
}

TEST_CASE("a folder without tokenizer.json gives the ids and roles of transformers") {
  const ScratchDir dir;
  const std::vector<std::string> folders = older_folders(dir);
  const json expected = ask_oracle("load", folders);
  for (size_t i = 0; i < folders.size(); ++i) {
    CAPTURE(folders[i]);
    check_against_transformers(Tokenizer(folders[i]), expected[i]);
  }
}

void check_exports(const ScratchDir& dir, const std::vector<std::string>& sources,
                   const std::vector<NewTokens>& kinds) {
  std::vector<std::string> exports;
  std::vector<std::unique_ptr<Tokenizer>> tokenizers;
  for (const std::string& source : sources) {
    for (const NewTokens& more : kinds) {
      const Tokenizer& tokenizer = *tokenizers.emplace_back(std::make_unique<Tokenizer>(source, more));
      const std::string name = fs::path(source).filename().string() + '-' + std::to_string(exports.size());
      exports.push_back(write_files(dir, name, tokenizer.exported_files()));
      CAPTURE(exports.back());
      CHECK(Tokenizer(exports.back()).fingerprint() == tokenizer.fingerprint());
      CHECK(Tokenizer(exports.back(), more).fingerprint() == tokenizer.fingerprint());
    }
  }
  const json expected = ask_oracle("load", exports);
  for (size_t i = 0; i < exports.size(); ++i) {
    CAPTURE(exports[i]);
    check_against_transformers(*tokenizers[i], expected[i]);
  }
}

const NewTokens kNewTokens{
    .pad_token = "[R]", .special_tokens = {"<|eot_id|>", "the"}, .tokens = {"한국어", "word"}};

TEST_CASE("transformers loads an export as the same tokenizer, new tokens included") {
  const ScratchDir dir;
  check_exports(dir, {hub_folder(kGpt2), write_files(dir, "bare", {hub_file(kBert, "vocab.txt")})},
                {kNewTokens});
}

TEST_CASE("transformers loads the export of every kind of folder", "[full]") {
  const ScratchDir dir;
  std::vector<std::string> sources = older_folders(dir);
  for (const std::string& folder : shapes(dir, "families")) sources.push_back(folder);
  for (const char* name : {kBert, kGpt2, kT5, kSmolLm}) sources.push_back(hub_folder(name));
  check_exports(dir, sources, {{}, kNewTokens});
}

TEST_CASE("a missing pad token is added with the next free id, and changes the fingerprint") {
  const Tokenizer own(hub_folder(kGpt2)), padded(hub_folder(kGpt2), {.fills_missing_roles = true});
  CHECK_FALSE(own.roles().pad);
  CHECK(padded.roles().pad == 50257);
  CHECK(padded.roles().eos == 50256);
  CHECK(padded.vocabulary_size() == 50258);
  CHECK(padded.folder_vocabulary_size() == 50257);
  CHECK(padded.token(50257) == "<pad>");
  CHECK(padded.fingerprint() != own.fingerprint());
}

TEST_CASE("a vocabulary file gives the same tokenizer however it was saved") {
  const ScratchDir dir;
  const auto fingerprint = [&](const std::string& text) {
    dir.write("vocab.txt", text);
    return Tokenizer(dir.path()).fingerprint();
  };
  const std::string clean = fingerprint("[UNK]\n[CLS]\n[SEP]\na\n");
  CHECK(fingerprint("\uFEFF[UNK]\r\n[CLS] \r\n[SEP]\r\na") == clean);
  CHECK(fingerprint("[UNK]\r[CLS]\r[SEP]\ra\r\r") == clean);
  CHECK(fingerprint("[UNK]\n[CLS]\na\n[SEP]\n") != clean);
  dir.write("tokenizer_config.json", R"({"do_lower_case": false})");
  CHECK(fingerprint("[UNK]\n[CLS]\n[SEP]\na\n") != clean);
}

TEST_CASE("added_tokens.json gives added tokens their ids") {
  const ScratchDir dir;
  fs::copy_file(hub_folder(kT5) / "spiece.model", dir / "spiece.model");
  dir.write("tokenizer_config.json", R"({"extra_ids": 2, "additional_special_tokens": ["<b>"]})");
  dir.write("added_tokens.json", R"({"<a>": 32003, "<b>": 32002})");
  const Tokenizer older(dir.path());
  CHECK(older.encode("<a><b><extra_id_0>") == Ids{32003, 32002, 32001, 1});
  CHECK(older.decode(Ids{32003, 32002, 32001}) == "<a>");
  CHECK(older.files() == std::vector<fs::path>{dir / "spiece.model", dir / "tokenizer_config.json",
                                               dir / "added_tokens.json"});
}

// Any step with quadratic running time would take hours here.
TEST_CASE("a word of a million characters is encoded and decoded unchanged") {
  const ScratchDir dir;
  const Tokenizer tokenizer(write_files(dir, "qwen2",
                                        {hub_file(kGpt2, "vocab.json"),
                                         hub_file(kGpt2, "merges.txt"),
                                         {"config.json", R"({"model_type": "qwen2"})"}}));
  const auto repeated = [](const std::string& part, int count) {
    std::string text;
    for (int i = 0; i < count; ++i) text += part;
    return text;
  };
  for (const char* part : {"a", " ", "\n ", "-", "7"}) {
    const std::string text = repeated(part, 1'000'000) + 'x';
    CHECK((tokenizer.decode(tokenizer.encode(text)) == text));
  }
  const std::string sorted = 'q' + repeated("\u0323", 500'000) + repeated("\u0301", 500'000);
  CHECK((tokenizer.decode(tokenizer.encode('q' + repeated("\u0301\u0323", 500'000))) == sorted));
}

TEST_CASE("threads that share a tokenizer get the same ids as a single thread") {
  const std::string text = contents(source_dir() / "LICENSE");
  const Tokenizer shared(hub_folder(kGpt2));
  std::vector<std::future<Ids>> results(4);
  for (auto& result : results) result = std::async(std::launch::async, [&] { return shared.encode(text); });
  const Ids alone = Tokenizer(hub_folder(kGpt2)).encode(text);
  for (auto& result : results) CHECK(result.get() == alone);
}

}  // namespace
}  // namespace strain::test
