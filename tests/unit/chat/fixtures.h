#pragma once

#include <fmt/core.h>

#include <string>

#include "tests/unit/tokenizer/fixtures.h"
#include "trainer/chat/chat.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/records.h"

namespace strain::test {

inline constexpr const char* kChatDate = "2025-01-31";  // as in oracle.py

inline std::string chat_case(const std::string& name) {
  return contents(source_dir() / "tests/unit/chat/cases" / name);
}

// Runs a command of this folder's oracle.py. Both sides keep key order and long integers.
ExactJson ask_transformers(const std::string& command, const std::string& question);

// The path of one of the real models' templates that TRL installs.
std::string trl_template(const std::string& name);

// SmolLM2's tokenizer, which is loaded once.
const Tokenizer& smol_lm();

Record record_of(const ExactJson& values);
inline Record parsed_record(std::string_view text) { return record_of(parse_exact_json(text).value()); }

// A record that ends with the user's message gives its generation prompt, with no answer.
ChatEncoding encode_record(const ChatFormat& chat, const Record& record);

// The text, with each run of answer tokens «in these marks».
std::string marked(const Tokenizer& tokenizer, const ChatEncoding& encoding);

inline std::string marked(const Tokenizer& tokenizer, std::string_view choice, std::string_view record) {
  return marked(tokenizer, encode_record(ChatFormat(tokenizer, choice, kChatDate), parsed_record(record)));
}

}  // namespace strain::test
