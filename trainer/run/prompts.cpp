#include "trainer/run/prompts.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/columns/conversation.h"
#include "trainer/data/columns/languages.h"
#include "trainer/data/files/column_names.h"
#include "trainer/data/records.h"
#include "trainer/io/unicode.h"
#include "trainer/tasks/task.h"
#include "trainer/tasks/tasks.h"
#include "trainer/tokenizer/media_placeholders.h"

namespace strain {
namespace {

bool looks_like_record(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('{') && without_leading_space(line.substr(1)).starts_with('"');
}

Record record_in(std::string_view line, int64_t number) {
  const std::optional<ExactJson> values = parse_exact_json(line);
  if (!values)
    throw Error("it starts as a JSON record, but is not a valid one. Correct it, or give it with --prompt.");
  Record record{.line = number, .values = *values};
  for (const auto& [column, value] : values->items()) record.columns.push_back(column);
  return record;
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
  if (trained_for && !flags.recipe.target_lang.empty() && choices.task == "translation") {
    const auto language = [](const std::string& code) { return LanguageColumn{code, ""}.names().back(); };
    choices.task = fmt::format("translation_{}_to_{}", language(flags.recipe.source_lang),
                               language(flags.recipe.target_lang));
  }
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
    return encode_record(record_in(line, number), number, "standard input");
  } catch (const Error& error) {
    throw Error("standard input, line {}: {}", number, error.what());
  }
}

std::vector<int32_t> Prompter::encode(std::string_view prompt, int64_t number, ExactJson variables) {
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
    if (flags_.batch.input_file.empty()) {
      console_.note(fmt::format("prompt {} was cut from {} tokens to --max_source_length {}", number,
                                ids.size(), most));
    } else {
      ++file_notes_[{"cut", fmt::format("prompts to {} tokens (--max_source_length)", most)}];
    }
    ids = tokenizer.encode(text, most);
  }
  if (ids.empty()) throw Error("prompt {} has no tokens. Give it some text.", number);
  MediaPlaceholders(tokenizer).refuse_in(ids);
  return ids;
}

std::vector<std::string> Prompter::columns() const {
  const Recipe& recipe = flags_.recipe;
  if (!recipe.text_column.empty()) return {recipe.text_column};
  if (recipe.source_lang.empty()) return {"prompt", "messages", "conversations", "conversation"};
  std::vector<std::string> names = LanguageColumn{recipe.source_lang, ""}.names();
  names.emplace_back(kTranslationColumn);
  return names;
}

std::vector<int32_t> Prompter::encode_file_record(const Record& record, int64_t number,
                                                  std::string_view file) {
  const Recipe& recipe = flags_.recipe;
  std::vector<RecordNote> notes;
  std::optional<std::string> text;
  const auto has_value = [&](const std::string& name) {
    const ExactJson* value = record.find(name);
    return value != nullptr && !value->is_null();
  };
  if (record.is_text_line || !recipe.text_column.empty()) {
    text = TextColumn{record.is_text_line ? "text" : recipe.text_column, "--text_column"}.read(record, notes);
  } else if (!recipe.source_lang.empty()) {
    text = LanguageColumn{recipe.source_lang, "--source_lang"}.read(record, notes);
  } else if (std::ranges::any_of(columns(), has_value)) {
    return encode_record(record, number, file);
  } else if (record.find("prompt") == nullptr) {
    throw Error(R"(no column "prompt" or "messages"; the record has {}. Set --text_column.)",
                listed(record.columns));
  }
  if (!text) throw Error("the prompt is null. Correct the record.");
  for (const RecordNote& note : notes) ++file_notes_[note];
  return encode(*text, number);
}

std::vector<std::string> Prompter::take_file_notes(std::string_view file, int64_t record_count) {
  std::vector<std::string> notes;
  for (const auto& [note, count] : std::exchange(file_notes_, {}))
    notes.push_back(fmt::format("{}: {} {} of {} {}", file, note.verb, count, record_count, note.rest));
  return notes;
}

std::string Prompter::answer(std::vector<int32_t> ids) const {
  if (std::ranges::count(decoding_.end_tokens, ids.back()) > 0) ids.pop_back();
  return pretrained_.tokenizer.readable(ids);
}

std::string Prompter::answer_line(std::vector<int32_t> ids) const {
  std::string text = answer(std::move(ids));
  if (flags_.json) return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  std::ranges::replace_if(
      text, [](char letter) { return letter == '\n' || letter == '\r'; }, ' ');
  return text;
}

std::vector<int32_t> Prompter::encode_record(const Record& record, int64_t number, std::string_view origin) {
  SftRecord read = prompt_of(record);
  Conversation& conversation = read.conversations.front();
  const bool is_text =
      std::exchange(conversation.kind, Conversation::Kind::kMessages) == Conversation::Kind::kCompletion;
  if (!is_text && !chat_)
    throw Error("the record is a conversation. Give --task sft to use the model's chat template.");
  // Nothing is learned here, so an unread field is a reason to stop only if it is part of the prompt.
  for (UnreadField& field : read.unread) {
    if (std::exchange(field.concern, {}) != kMediaConcern) continue;
    throw Error("{} looks like {}, and strain reads only text. Remove it.", in_quotes(field.path),
                kMediaConcern);
  }
  std::vector<std::string> unread;
  if (chat_) unread = read.unread_by(*chat_);
  if (!chat_) std::ranges::transform(read.unread, std::back_inserter(unread), &UnreadField::name_if_harmless);
  for (const std::string& name : unread) {
    if (reported_fields_.insert(name).second)
      console_.note(
          fmt::format("{}: did not read {}{}", origin, in_quotes(name),
                      flags_.batch.input_file.empty() ? "" : ", which is only copied to the output"));
  }
  if (is_text) return encode(conversation.messages.front().text(), number, conversation.variables);
  std::vector<int32_t> ids = chat_->generation_prompt(conversation);
  MediaPlaceholders(pretrained_.tokenizer).refuse_in(ids);
  return ids;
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
