#include "tests/support/catch.h"
#include "tests/unit/tokenizer/fixtures.h"

namespace strain::test {
namespace {

using nlohmann::json;

TEST_CASE("a spiece.model that is damaged or has an unsupported class is refused") {
  const std::string model = contents(hub_folder(kT5) / "spiece.model");
  const ScratchDir dir;
  for (const std::string& bytes :
       {std::string(), model.substr(0, 16), model.substr(0, 700'000), std::string("<html>")}) {
    dir.write("spiece.model", bytes);
    CHECK_THROWS_WITH(Tokenizer(dir.path()), has("the SentencePiece model is damaged or incomplete"));
  }
  dir.write("spiece.model", model);
  dir.write("tokenizer_config.json", R"({"tokenizer_class": "AlbertTokenizer"})");
  CHECK_THROWS_WITH(Tokenizer(dir.path()), has("\"AlbertTokenizer\""));
}

TEST_CASE("an unsupported or damaged stage is refused with a message that names it") {
  const auto [change, message] = GENERATE(table<std::string, std::string>({
      {R"({"model": {"type": "WordLevel"}})", "the tokenizer model \"WordLevel\""},
      {R"({"model": {"byte_fallback": true}})", "\"byte_fallback\""},
      {R"({"normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}})", "the normalizer \"Nmt\""},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "the pre-tokenizer \"UnicodeScripts\""},
      {R"({"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
           {"type": "WhitespaceSplit"}, {"type": "Metaspace", "prepend_scheme": "first"}]}})",
       "prepend_scheme \"first\""},
      {R"({"post_processor": {"type": "Other"}})", "the post-processor \"Other\""},
      {R"({"decoder": {"type": "CTC"}})", "the decoder \"CTC\""},
      {R"({"model": {"unk_id": 2}})", "outside the vocabulary"},
      {R"({"model": {"vocab": [["a"]]}})", "expected a number in \"vocab\", found nothing"},
      {R"({"added_tokens": 3})", "expected a list in \"added_tokens\""},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/AAAAAAA"}})", "truncated"},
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

TEST_CASE("steps that would grow a text without limit are refused") {
  const auto sequence = [](const char* key, size_t count, const json& step) {
    return json{{"type", "Sequence"}, {key, std::vector<json>(count, step)}};
  };
  const auto replace_a = [](const std::string& content) {
    return json{{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", content}};
  };
  const ScratchDir dir;
  const auto round_trip = [&](const char* stage, const json& value) {
    json spec = json::parse(R"({"model": {"unk_id": 0, "vocab": [["<unk>", 0], ["a", -1]]}})");
    spec[stage] = value;
    dir.write("tokenizer.json", spec.dump());
    const Tokenizer tokenizer(dir.path());
    return tokenizer.decode(tokenizer.encode("a"));
  };
  const json doubling = replace_a("aa"), bytes = json::parse(R"({"type": "ByteLevel"})");
  CHECK(round_trip("decoder", sequence("decoders", 2, doubling)) == "aaaa");
  CHECK_THROWS_WITH(round_trip("decoder", sequence("decoders", 60, doubling)), has("decoder makes a text"));
  CHECK_THROWS_WITH(
      round_trip("normalizer", sequence("normalizers", 12, sequence("normalizers", 5, doubling))),
      has(dir / "tokenizer.json") && has("normalizer makes a text"));
  CHECK_THROWS_WITH(round_trip("normalizer", replace_a(std::string(1000, 'a'))), has("a step inserts more"));
  CHECK_THROWS_WITH(round_trip("pre_tokenizer", sequence("pretokenizers", 30, bytes)),
                    has("rewrites a text"));
}

TEST_CASE("the tokenizer refuses what it cannot encode, and skips ids that it lacks") {
  const Tokenizer tokenizer(hub_folder(kT5));
  CHECK_THROWS_WITH(tokenizer.encode("caf\xE9"), has("not UTF-8 after \"caf\""));
  CHECK_THROWS_WITH(tokenizer.encode("a", 0), has("no room"));
  CHECK(tokenizer.encode("a b c", 1) == Ids{1});
  CHECK(tokenizer.decode(Ids{32127, 8774, -100, 296}) == "Hello world");
  CHECK_THROWS_WITH(Tokenizer(ScratchDir().path()), has("no tokenizer here"));
}

TEST_CASE("a damaged WordPiece or BPE is refused") {
  const auto [change, message] = GENERATE(table<std::string, std::string>({
      {R"({"merges": ["a c"]})", "a merge needs \"c\""},
      {R"({"merges": [["b", "a"]]})", "a merge needs \"ba\""},
      {R"({"merges": ["a b ab"]})", "not two tokens"},
      {R"({"vocab": {"c": 1}})", "\"b\" and \"c\" have the same id"},
      {R"({"vocab": {"c": 16000000}})", "most of its ids have no token"},
      {R"({"vocab": {"c": -1}})", "a whole number"},
      {R"({"vocab": {"c": 4}})", "its ids have gaps, so \"<x>\""},
      {R"({"vocab": null})", "its vocabulary is empty"},
      {R"({"dropout": 0.1})", "\"dropout\""},
      {R"({"end_of_word_suffix": "</w>"})", "\"end_of_word_suffix\""},
      {R"({"type": "WordPiece", "unk_token": "[UNK]"})", "lacks \"[UNK]\""},
  }));
  json spec = json::parse(R"({"model": {"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
                              "added_tokens": [{"content": "<x>"}]})");
  const ScratchDir dir;
  dir.write("tokenizer.json", spec.dump());
  REQUIRE(Tokenizer(dir.path()).encode("aab<x>") == Ids{0, 2, 3});
  spec["model"].merge_patch(json::parse(change));
  dir.write("tokenizer.json", spec.dump());
  CHECK_THROWS_WITH(Tokenizer(dir.path()), has(dir / "tokenizer.json") && has(message));
}

TEST_CASE("a folder without tokenizer.json is refused if its vocabulary or settings are unusable") {
  const ScratchDir dir;
  const ExportedFile words{"vocab.txt", "[UNK]\n[CLS]\n[SEP]\n"};
  auto size_of = [&, count = 0](const std::vector<ExportedFile>& files, const NewTokens& more = {}) mutable {
    return Tokenizer(write_files(dir, std::to_string(++count), files), more).vocabulary_size();
  };
  CHECK(size_of({words}) == 5);  // [PAD] and [MASK] are added
  CHECK_THROWS_WITH(size_of({{"vocab.txt", ""}}), has("vocab.txt") && has("lacks its cls_token"));
  CHECK_THROWS_WITH(size_of({{"vocab.txt", "caf\xE9\n"}}), has("vocab.txt, line 1"));
  CHECK_THROWS_WITH(size_of({{"vocab.json", R"({"a": 0})"}}), has("merges.txt"));
  CHECK_THROWS_WITH(size_of({{"vocab.json", R"({"a": 0})"}, {"merges.txt", ""}}), has("too few merges"));
  CHECK_THROWS_WITH(size_of({hub_file(kGpt2, "vocab.json"), {"merges.txt", "Ġ t\n"}}), has("too few merges"));
  CHECK_THROWS_WITH(
      size_of({words, {"tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})"}}),
      has("\"BertJapaneseTokenizer\""));
  CHECK_THROWS_WITH(size_of({words, {"tokenizer_config.json", R"({"split_special_tokens": true})"}}),
                    has("\"split_special_tokens\""));
  CHECK_THROWS_WITH(size_of({{"tokenizer.model", hub_file(kT5, "spiece.model").bytes}}),
                    has("must hold a BPE model"));
  CHECK_THROWS_WITH(size_of({words, {"tokenizer_config.json", R"({"additional_special_tokens": {}})"}},
                            {.special_tokens = {"<x>"}}),
                    has("expected a list in \"additional_special_tokens\""));
  CHECK_THROWS_WITH(size_of({words}, {.tokens = {""}}), has("cannot add the token"));
}

TEST_CASE("a blank line in vocab.txt is not mistaken for a missing eos token") {
  const ScratchDir dir;
  dir.write("vocab.txt", "[UNK]\n\n[CLS]\n[SEP]\n");
  const Tokenizer tokenizer(dir.path());
  CHECK(tokenizer.roles().cls == 2);
  CHECK_FALSE(tokenizer.roles().eos.has_value());
}

}  // namespace
}  // namespace strain::test
