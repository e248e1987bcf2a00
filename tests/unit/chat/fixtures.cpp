#include "tests/unit/chat/fixtures.h"

namespace strain::test {

ExactJson ask_transformers(const std::string& command, const std::string& question) {
  const Command oracle{python(), "-B", source_dir() / "tests/unit/chat/oracle.py", command};
  return ExactJson::parse(run_ok(oracle, {.input = question, .deadline = std::chrono::seconds(1500)}).out);
}

std::string trl_template(const std::string& name) {
  static const std::string folder = ask_transformers("template_folder", "null");
  return fmt::format("{}/{}.jinja", folder, name);
}

const Tokenizer& smol_lm() {
  static const Tokenizer tokenizer(hub_folder(kSmolLm));
  return tokenizer;
}

Record record_of(const ExactJson& values) {
  Record record{.values = values};
  for (const auto& [column, value] : values.items()) record.columns.push_back(column);
  return record;
}

ChatEncoding encode_record(const ChatFormat& chat, const Record& record) {
  if (!record.values.contains("messages") || record.values["messages"].back()["role"] != "user") {
    return chat.encode(conversations_of(record).conversations.front());
  }
  const Ids ids = chat.generation_prompt(prompt_of(record).conversations.front());
  return {ids, std::vector<bool>(ids.size())};
}

std::string marked(const Tokenizer& tokenizer, const ChatEncoding& encoding) {
  std::string text;
  for (size_t start = 0, end = 0; start < encoding.ids.size(); start = end) {
    while (end < encoding.ids.size() && encoding.is_answer[end] == encoding.is_answer[start]) ++end;
    const std::string run =
        tokenizer.decode_with_special_tokens(std::span(encoding.ids).subspan(start, end - start));
    text += encoding.is_answer[start] ? "«" + run + "»" : run;
  }
  return text;
}

}  // namespace strain::test
