#include "trainer/run/prompts.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/records.h"
#include "trainer/io/unicode.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"

namespace strain {
namespace {

bool looks_like_record(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('{') && without_leading_space(line.substr(1)).starts_with('"');
}

}  // namespace

Prompter::Prompter(const GenerateFlags& flags, const Pretrained& pretrained, const Console& console)
    : flags_(flags), pretrained_(pretrained), console_(console) {
  if (pretrained.model.kind == ModelKind::kEncoder) {
    throw Error(
        "{}: a masked language model does not generate text. strain evaluate --task mlm measures one.",
        flags.model.model_name_or_path);
  }
  DecodingChoices choices = flags.decoding;
  const Task* task = find_task(choices.task);
  if ((task != nullptr && task->traits.renders_chat) || !flags.recipe.chat_template.empty())
    chat_.emplace(pretrained.tokenizer, flags.recipe.chat_template, flags.recipe.chat_date);
  // --task names an entry of the model's task_specific_params, but a task that strain trains needs none.
  const bool trained_for = task != nullptr && task->model_kind != ModelKind::kEncoder;
  if (trained_for && !task_settings().has(choices.task)) choices.task.clear();
  decoding_ = pretrained.decoding(choices);
  if (chat_) std::ranges::copy(chat_->end_of_turn_ids(), std::back_inserter(decoding_.end_tokens));
  console.notes(decoding_.notes);
  if (flags.decoding.task.empty() && !chat_ && !pretrained.tokenizer.chat_template().empty()) {
    console.note("prompts are continued as plain text; --task sft puts them in the model's chat format");
  }
}

std::vector<int32_t> Prompter::encode_line(std::string_view line, int64_t number) {
  if (!looks_like_record(line)) return encode(line, number);
  try {
    return encode_record(line, number);
  } catch (const Error& error) {
    throw Error("standard input, line {}: {}", number, error.what());
  }
}

std::vector<int32_t> Prompter::encode(std::string_view prompt, int64_t number, ExactJson variables) const {
  std::string text = flags_.recipe.source_prefix + std::string(prompt);
  if (flags_.recipe.source_prefix.empty() && !text.starts_with(decoding_.prefix))
    text.insert(0, decoding_.prefix);
  if (number == 1) mention_task_settings(text);
  const Tokenizer& tokenizer = pretrained_.tokenizer;
  std::vector<int32_t> ids =
      chat_ ? chat_->generation_prompt({.messages = {{"user", text}}, .variables = std::move(variables)})
            : tokenizer.encode(text);
  const int64_t most = flags_.recipe.max_source_length;
  if (pretrained_.model.kind == ModelKind::kEncoderDecoder && std::ssize(ids) > most) {
    console_.note(
        fmt::format("prompt {} was cut from {} tokens to --max_source_length {}", number, ids.size(), most));
    ids = tokenizer.encode(text, most);
  }
  if (ids.empty()) throw Error("prompt {} has no tokens. Give it some text.", number);
  return ids;
}

std::string Prompter::answer_line(std::vector<int32_t> ids) const {
  if (std::ranges::count(decoding_.end_tokens, ids.back()) > 0) ids.pop_back();
  std::string text = pretrained_.tokenizer.readable(ids);
  if (flags_.json) return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::ranges::replace_if(
      text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return text;
}

std::vector<int32_t> Prompter::encode_record(std::string_view line, int64_t number) {
  const std::optional<ExactJson> values = parse_exact_json(line);
  if (!values)
    throw Error("it starts as a JSON record, but is not a valid one. Correct it, or give it with --prompt.");
  Record record{.line = number, .values = *values};
  for (const auto& [column, value] : values->items()) record.columns.push_back(column);
  SftRecord read = prompt_of(record);
  Conversation& conversation = read.conversations.front();
  const bool is_text =
      std::exchange(conversation.kind, Conversation::Kind::kMessages) == Conversation::Kind::kCompletion;
  if (!is_text && !chat_)
    throw Error("the record is a conversation. Give --task sft to use the model's chat template.");
  // Nothing is learned here, so no unread field is a reason to stop.
  for (UnreadField& field : read.unread) field.concern = {};
  std::vector<std::string> unread;
  if (chat_) unread = read.unread_by(*chat_);
  if (!chat_) std::ranges::transform(read.unread, std::back_inserter(unread), &UnreadField::name_if_harmless);
  for (const std::string& name : unread) {
    if (reported_fields_.insert(name).second)
      console_.note(fmt::format("standard input: did not read {}", in_quotes(name)));
  }
  if (!is_text) return chat_->generation_prompt(conversation);
  return encode(conversation.messages.front().text(), number, conversation.variables);
}

void Prompter::mention_task_settings(std::string_view text) const {
  if (!flags_.decoding.task.empty()) return;
  for (const std::string& task : task_settings().keys()) {
    const std::string prefix = task_settings().child(task).text("prefix", "");
    if (prefix.empty() || !text.starts_with(prefix)) continue;
    console_.note(
        fmt::format("the model has settings of its own for such prompts; --task {} uses them", task));
  }
}

}  // namespace strain
