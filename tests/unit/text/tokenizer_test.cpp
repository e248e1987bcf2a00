#include "trainer/text/tokenizer.h"

#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/unit/input/fixtures.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using Ids = std::vector<int32_t>;

void check_against(const fs::path& folder, const Command& oracle_arguments) {
  const json expected = json::parse(oracle(oracle_arguments));
  const Tokenizer tokenizer(folder);
  CHECK(tokenizer.vocabulary_size() == expected["size"].get<int64_t>());
  REQUIRE(expected["cases"].size() > 3000);
  for (const json& each : expected["cases"]) {
    INFO(each[0].dump(-1, ' ', true));
    const std::string text = each[0];
    const Ids ids = each[1];
    const Encoding cut = tokenizer.encode_within(text, 6);
    REQUIRE(tokenizer.encode(text) == ids);
    REQUIRE(tokenizer.decode(ids) == each[2].get<std::string>());
    REQUIRE(cut.ids == each[3].get<Ids>());
    REQUIRE(cut.was_cut == (ids.size() > 6));
  }
}

TEST_CASE("ids and decoded text equal those of tokenizers on awkward text") {
  const fs::path folder = tokenizer_folder(GENERATE("google-t5/t5-small", "google/flan-t5-small"));
  check_against(folder, {"encode", folder});
}

TEST_CASE("ids equal those of tokenizers with added tokens and other stages") {
  const auto [scheme, first_step] = GENERATE(table<std::string, std::string>(
      {{"always", "marks"}, {"first", "marks"}, {"always", "spaces"}, {"never", "unsplit"}}));
  CAPTURE(scheme, first_step);
  const ScratchDir dir;
  check_against(dir.path(), {"encode_variant", tokenizer_folder(), dir.path(), scheme, first_step});
}

TEST_CASE("ids equal those of tokenizers on all of the corpus", "[full]") {
  Command files;
  for (const char* kind : {"mlm", "sft", "summarization"}) {
    for (const auto& file : fs::directory_iterator(corpus_dir() / "text" / kind))
      files.push_back(file.path());
  }
  const fs::path folder = tokenizer_folder(GENERATE("google-t5/t5-small", "google/flan-t5-small"));
  check_against(folder, Command{"encode", folder} + files);
}

TEST_CASE("a folder with only spiece.model gives the ids of transformers") {
  const ScratchDir dir;
  fs::copy_file(tokenizer_folder() / "spiece.model", dir / "spiece.model");
  dir.write("tokenizer_config.json", R"({"tokenizer_class": "T5Tokenizer", "added_tokens_decoder": {
      "32100": {"content": "<sep>", "special": true, "normalized": false},
      "32101": {"content": "[L]", "special": false, "normalized": true, "lstrip": true}}})");
  check_against(dir.path(), {"encode_with_transformers", dir.path()});
  CHECK(Tokenizer(dir.path()).files() ==
        std::vector<fs::path>{dir / "spiece.model", dir / "tokenizer_config.json"});

  dir.write("tokenizer_config.json", R"({"extra_ids": 2, "additional_special_tokens": ["<b>"]})");
  dir.write("added_tokens.json", R"({"<a>": 32003, "<b>": 32002})");
  const Tokenizer older(dir.path());
  CHECK(older.encode("<a><b><extra_id_0>") == Ids{32003, 32002, 32001, 1});
  CHECK(older.decode(Ids{32003, 32002, 32001}) == "<a>");
}

TEST_CASE("a damaged or foreign spiece.model is refused") {
  const std::string model = contents(tokenizer_folder() / "spiece.model");
  const ScratchDir dir;
  for (const std::string& bytes :
       {std::string(), model.substr(0, 16), model.substr(0, 700'000), std::string("<html>")}) {
    dir.write("spiece.model", bytes);
    CHECK_THROWS_WITH(Tokenizer(dir.path()), has("not a whole SentencePiece model"));
  }
  dir.write("spiece.model", model);
  dir.write("tokenizer_config.json", R"({"tokenizer_class": "AlbertTokenizer"})");
  CHECK_THROWS_WITH(Tokenizer(dir.path()), has("\"AlbertTokenizer\""));
}

TEST_CASE("a component that is not implemented, or is damaged, is refused by name") {
  const auto [change, message] = GENERATE(table<std::string, std::string>({
      {R"({"model": {"type": "BPE"}})", "the tokenizer model \"BPE\""},
      {R"({"model": {"unk_token": "[UNK]"}})", "the tokenizer model \"WordPiece\""},
      {R"({"model": {"byte_fallback": true}})", "\"byte_fallback\""},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}})",
       "the normalizer \"NFKC\""},
      {R"({"pre_tokenizer": {"type": "ByteLevel"}})", "the pre-tokenizer \"ByteLevel\""},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
           {"type": "WhitespaceSplit"}, {"type": "Metaspace", "prepend_scheme": "first"}]}})",
       "prepend_scheme \"first\""},
      {R"({"post_processor": {"type": "BertProcessing"}})", "the post-processor \"BertProcessing\""},
      {R"({"decoder": {"type": "CTC"}})", "the decoder \"CTC\""},
      {R"({"model": {"unk_id": 2}})", "outside the vocabulary"},
      {R"({"model": {"vocab": [["a"]]}})", "expected a number in \"vocab\", found nothing"},
      {R"({"added_tokens": 3})", "expected a list in \"added_tokens\""},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/AAAAAAA"}})", "cut short"},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "BAAAAAkAAIBhAA=="}})", "damaged"},
      {R"({"normalizer": {"type": "Replace", "pattern": {"Regex": "("}, "content": ""}})",
       "expression \"(\""},
  }));
  json spec = json::parse(R"({"model": {"unk_id": 0, "vocab": [["<unk>", 0], ["a", -1]]}})");
  const ScratchDir dir;
  dir.write("tokenizer.json", spec.dump());
  REQUIRE(Tokenizer(dir.path()).encode("abca") == Ids{1, 0, 1});
  spec.merge_patch(json::parse(change));
  dir.write("tokenizer.json", spec.dump());
  CHECK_THROWS_WITH(Tokenizer(dir.path()), has(dir / "tokenizer.json") && has(message));
}

TEST_CASE("the tokenizer refuses what it cannot encode, and skips ids that it lacks") {
  const Tokenizer tokenizer(tokenizer_folder());
  CHECK_THROWS_WITH(tokenizer.encode("caf\xE9"), has("not UTF-8 after \"caf\""));
  CHECK_THROWS_WITH(tokenizer.encode("a", 0), has("no room"));
  CHECK(tokenizer.encode("a b c", 1) == Ids{1});
  CHECK(tokenizer.decode(Ids{32127, 8774, -100, 296}) == "Hello world");
  CHECK_THROWS_WITH(Tokenizer(ScratchDir().path()), has("no tokenizer here"));
}

}  // namespace
}  // namespace strain::test
