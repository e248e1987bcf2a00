// Compares strain with apply_chat_template on the real models' templates that TRL installs.
#include <cstring>
#include <map>
#include <regex>

#include "tests/support/catch.h"
#include "tests/unit/chat/fixtures.h"

namespace strain::test {
namespace {

// Returns whether a rendering has lost or garbled a text of the sample. When that happens in transformers,
// strain converts the value into a form that the template accepts, so their ids differ.
bool loses_text(const std::string& text, const std::string& sample) {
  static const std::map<std::string, std::vector<std::string>> kept{{"synonyms", {"Be brief.", "At noon"}},
                                                                    {"structured result", {"12"}},
                                                                    {"parts", {"a licence?", "terms."}}};
  const auto holds = [&](const std::string& part) { return text.find(part) != std::string::npos; };
  const bool is_garbled =
      holds(R"(\"port\")") || (sample == "parts" && (holds("'text': ") || holds("\"text\": ")));
  return is_garbled || holds("User: <end_of_utterance>") ||
         (kept.contains(sample) && !std::ranges::all_of(kept.at(sample), holds));
}

// Moves trailing white space out of each learned span, since it does not matter whether that is learned.
std::string without_learned_spaces(const std::string& text) {
  static const std::regex blanks("(\\s+)»");
  return std::regex_replace(text, blanks, "»$1");
}

// transformers marks a token that has an empty generation block inside it. That happens when a tokenizer
// merges the end of a tool result's tag with the start of the next turn's tag. Neither is part of an answer,
// so this removes the mark.
std::string without_empty_blocks(const std::string& text) {
  static const std::regex joint("«><»");
  return std::regex_replace(text, joint, "><");
}

ChatEncoding encoding_in(const ExactJson& answer) {
  const Ids mask = answer["mask"].get<Ids>();
  return {answer["ids"].get<Ids>(), {mask.begin(), mask.end()}};
}

// With any template, answers are learned and questions are not, and a weight of 0 excludes only its own
// answer.
void check_weights(const Tokenizer& tokenizer, const ChatFormat& chat, ExactJson record) {
  const auto learned = [&] {
    const ChatEncoding found = encode_record(chat, record_of(record));
    Ids ids;
    for (size_t i = 0; i < found.ids.size(); ++i) {
      if (found.is_answer[i]) ids.push_back(found.ids[i]);
    }
    return tokenizer.decode_with_special_tokens(ids);
  };
  const std::string all = learned();
  CHECK_THAT(all, has("Four.") && has("Seven.") && !has("two?") && !has("three?"));
  record["messages"][1]["weight"] = 0;
  const std::string last = learned();
  record["messages"][1].erase("weight");
  record["messages"][3]["weight"] = 0;
  const std::string first = learned();
  CHECK_THAT(first, has("Four.") && !has("Seven."));
  CHECK(first + last == all);
}

void check_templates(bool adds_tags) {
  const ScratchDir dir;
  const std::string samples_text = chat_case("conversations.json");
  const ExactJson samples = parse_exact_json(samples_text).value();
  const ExactJson expected = ask_transformers(
      "with_trl_templates", fmt::format(R"({{"tokenizer": {}, "into": {}, "adds_tags": {}, "records": {}}})",
                                        ExactJson(hub_folder(kSmolLm)).dump(), ExactJson(dir.path()).dump(),
                                        adds_tags, samples_text));
  const Tokenizer tokenizer(dir.path());
  int same_ids = 0, same_as_own_marks = 0, same_as_training = 0;
  for (const auto& [file, answers] : expected.items()) {
    const ChatFormat chat(tokenizer, file, kChatDate);
    const std::string training = file.substr(0, file.size() - std::strlen(".jinja")) + "_training.jinja";
    INFO(file);
    check_weights(tokenizer, chat, samples["reasoning turns"]);
    for (const auto& [name, answer] : answers.items()) {
      INFO(name);
      if (answer.is_null()) continue;
      const ChatEncoding found = encode_record(chat, record_of(samples[name]));
      const std::string theirs = tokenizer.decode_with_special_tokens(answer["ids"].get<Ids>());
      if (found.ids != answer["ids"].get<Ids>()) {
        CAPTURE(theirs, tokenizer.decode_with_special_tokens(found.ids));
        CHECK(loses_text(theirs, name));
        // Some templates write no tool's result in any form.
        CHECK((!loses_text(tokenizer.decode_with_special_tokens(found.ids), name) || !found.notes.empty()));
        continue;
      }
      ++same_ids;
      if (!answer["mask"].is_null()) {
        CHECK(marked(tokenizer, found) == marked(tokenizer, encoding_in(answer)));
        ++same_as_own_marks;
      } else if (const ExactJson training_result =
                     expected.contains(training) ? expected[training][name] : ExactJson();
                 !training_result.is_null() && !training_result["mask"].is_null() &&
                 training_result["ids"] == answer["ids"]) {
        CHECK(without_learned_spaces(marked(tokenizer, found)) ==
              without_learned_spaces(without_empty_blocks(marked(tokenizer, encoding_in(training_result)))));
        ++same_as_training;
      }
    }
  }
  CHECK(expected.size() >= 200);
  CHECK(same_ids >= 2800);
  CHECK(same_as_own_marks >= 1300);
  CHECK(same_as_training >= 800);
}

TEST_CASE(
    "each of TRL's templates gives the ids of apply_chat_template, and the answers of its training variant") {
  check_templates(/*adds_tags=*/true);
}

TEST_CASE("TRL's templates give the same answers where their tags are not single tokens", "[full]") {
  check_templates(/*adds_tags=*/false);
}

}  // namespace
}  // namespace strain::test
