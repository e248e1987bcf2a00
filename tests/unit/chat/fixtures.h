#pragma once

#include <fmt/core.h>

#include <string>

#include "tests/unit/tokenizer/fixtures.h"
#include "trainer/chat/chat.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/records.h"

namespace strain::test {

inline constexpr const char* kChatDate = "2025-01-31";  // must match TODAY in oracle.py

inline std::string chat_case(const std::string& name) {
  return contents(source_dir() / "tests/unit/chat/cases" / name);
}

// Runs a command of this folder's oracle.py. Key order and long integers are preserved in both directions.
ExactJson ask_transformers(const std::string& command, const std::string& question);

// Returns the path of one of the real models' templates that TRL installs.
std::string trl_template(const std::string& name);

// Returns SmolLM2's tokenizer, which is loaded only once.
const Tokenizer& smol_lm();

Record record_of(const ExactJson& values);
inline Record parsed_record(std::string_view text) { return record_of(parse_exact_json(text).value()); }

// Encodes a record. If it ends with a user message, the result is its generation prompt, with no answer
// tokens.
ChatEncoding encode_record(const ChatFormat& chat, const Record& record);

// Returns the decoded text, with each run of answer tokens «in these marks».
std::string marked(const Tokenizer& tokenizer, const ChatEncoding& encoding);

inline std::string marked(const Tokenizer& tokenizer, std::string_view choice, std::string_view record) {
  return marked(tokenizer, encode_record(ChatFormat(tokenizer, choice, kChatDate), parsed_record(record)));
}

}  // namespace strain::test
