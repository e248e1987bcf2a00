#include "trainer/data/columns/pairs.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/columns/conversation_reader.h"
#include "trainer/data/files/column_names.h"

namespace strain {
namespace {

std::optional<ExactJson> messages_in_cell(const ExactJson& cell) {
  std::optional<ExactJson> list = parse_list_cell(cell);
  const auto is_message = [](const ExactJson& item) {
    return item.contains("role") || item.contains("from");
  };
  return list && !list->empty() && std::all_of(list->begin(), list->end(), is_message) ? list : std::nullopt;
}

// Returns the length in bytes of the prompt that two texts start with, as TRL finds it. A space before the
// first difference goes to the answers, and each answer keeps at least one character.
size_t common_text_bytes(std::string_view chosen, std::string_view rejected) {
  const size_t shorter = std::min(chosen.size(), rejected.size());
  const size_t same = std::ranges::mismatch(chosen, rejected).in1 - chosen.begin();
  size_t length = std::min(same, shorter - 1);
  while (length > 0 && (static_cast<unsigned char>(chosen[length]) & 0xc0) == 0x80) --length;
  return same < shorter && length > 0 && chosen[length - 1] == ' ' ? length - 1 : length;
}

bool is_same_message(const Message& first, const Message& second) {
  const auto calls = [](const Message& message) { return message.keys.value("tool_calls", ExactJson()); };
  const auto same_reasoning = [&](const char* key) {
    return first.keys.value(key, ExactJson()) == second.keys.value(key, ExactJson());
  };
  return first.role == second.role && first.text() == second.text() && calls(first) == calls(second) &&
         std::ranges::all_of(kReasoningKeys, same_reasoning);
}

size_t common_messages(const std::vector<Message>& first, const std::vector<Message>& second) {
  return std::ranges::mismatch(first, second, is_same_message).in1 - first.begin();
}

class PairReader : ConversationReader {
 public:
  PairReader(const Record& record, std::span<const std::string> ignored)
      : ConversationReader(record, ignored, /*learns_everything=*/false) {
    parse_cells();
  }

  PreferencePair read(bool reads_margin) {
    const std::array fields{root_.first_of({"chosen", "chosen_messages"}),
                            root_.first_of({"rejected", "rejected_messages"})};
    require_answers(fields);
    const bool are_texts =
        std::ranges::none_of(fields, [](const Field& field) { return field.is_list() || field.is_object(); });
    for (size_t side = 0; side < fields.size(); ++side) {
      const Field& field = fields.at(side);
      answers_.at(side) =
          field.is_object() ? std::vector{messages_.read(field)} : messages_or_text(field, "assistant");
      if (!answers_.at(side).back().is_answer())
        field.refuse("does not end with the assistant's answer", "Add the answer, or remove the record");
    }
    are_texts ? read_prompt_of_texts() : read_prompt_of_messages();

    for (size_t side = 0; side < fields.size(); ++side) {
      const std::vector<Message>& answer = answers_.at(side);
      refuse_excluded_text(fields.at(side), answer);
      Conversation& whole = result_.conversations.emplace_back(prompt_);
      whole.messages.insert(whole.messages.end(), answer.begin(), answer.end());
      add_shared_columns(whole);
      pair_.prompt_messages = whole.messages.size() - answer.size();
    }
    if (const Field margin = root_["margin"]; reads_margin && !margin.is_empty()) {
      pair_.margin = finite_number(margin.value());
      if (!pair_.margin) margin.refuse("is not a number");
    }
    pair_.record = finish();
    // The pair itself is the verdict, so a column such as "score_chosen" cannot contradict it.
    for (UnreadField& field : pair_.record.unread) {
      if (field.concern == kVerdictConcern) field.concern = {};
    }
    return std::move(pair_);
  }

 private:
  // A CSV file has lists of messages as JSON text. An answer may be such text too, so both must be lists.
  void parse_cells() {
    const auto cell = [&](const char* name) {
      return values_.contains(name) ? messages_in_cell(values_[name]) : std::nullopt;
    };
    for (const auto& [chosen, rejected] :
         {std::pair{"chosen", "rejected"}, std::pair{"chosen_messages", "rejected_messages"}}) {
      if (!cell(chosen) || !cell(rejected)) continue;
      for (const char* name : {"prompt", chosen, rejected}) {
        if (std::optional<ExactJson> list = cell(name)) values_[name] = std::move(*list);
      }
    }
  }

  void require_answers(const std::array<Field, 2>& fields) const {
    if (!fields[0] && !fields[1]) {
      throw Error(
          "the record holds no pair of answers; it has {}. Name the columns \"chosen\" and \"rejected\".",
          listed(record_.columns));
    }
    if (!fields[0].is_empty() && !fields[1].is_empty()) return;
    throw Error("the pair has no {} answer. Add one, or remove the record.",
                fields[0].is_empty() ? "chosen" : "rejected");
  }

  // Returns false if the record has no column with a prompt.
  bool read_prompt_column() {
    const Field prompt = root_["prompt"], list = prompt.is_list() ? prompt : message_list();
    if (list) {
      prompt_.messages = messages_.read_all(list);
    } else if (prompt) {
      prompt_.messages = {{"user", prompt.text()}};
    } else if (const Field instruction = root_.first_of({"instruction", "question"})) {
      prompt_ = {.messages = {{"user", instruction.text()}}, .kind = Conversation::Kind::kInstruction};
      if (const Field input = root_.first_of({"input", "context"})) prompt_.input = input.text();
    } else if (root_["input"]) {
      prompt_ = {.messages = {{"user", root_["input"].text()}}, .kind = Conversation::Kind::kInstruction};
    } else {
      return false;
    }
    return true;
  }

  void read_prompt_of_texts() {
    if (read_prompt_column()) {
      if (root_["prompt"] && !root_["prompt"].is_list() && !message_list())
        prompt_.kind = Conversation::Kind::kCompletion;
      return;
    }
    const std::string chosen = answers_[0][0].text();
    const size_t length = common_text_bytes(chosen, answers_[1][0].text());
    prompt_ = {.messages = {{"user", chosen.substr(0, length)}}, .kind = Conversation::Kind::kCompletion};
    for (std::vector<Message>& answer : answers_) answer[0].content = answer[0].text().substr(length);
    pair_.is_implicit = true;
  }

  // Data sets such as UltraFeedback have whole conversations as the answers, and repeat the prompt in a
  // column of its own. It must not be put before them a second time.
  void read_prompt_of_messages() {
    const bool are_whole = std::ranges::none_of(
        answers_, [](const std::vector<Message>& messages) { return messages.front().is_answer(); });
    if (are_whole && !root_["prompt"].is_list()) return take_common_messages();
    if (!read_prompt_column()) return take_common_messages();
    const auto repeats_prompt = [&](const std::vector<Message>& messages) {
      return common_messages(prompt_.messages, messages) == prompt_.messages.size();
    };
    if (are_whole && std::ranges::all_of(answers_, repeats_prompt)) take_common_messages();
  }

  void take_common_messages() {
    const auto length = static_cast<ptrdiff_t>(std::min(
        {common_messages(answers_[0], answers_[1]), answers_[0].size() - 1, answers_[1].size() - 1}));
    prompt_.messages.assign(answers_[0].begin(), answers_[0].begin() + length);
    for (std::vector<Message>& answer : answers_) answer.erase(answer.begin(), answer.begin() + length);
    pair_.is_implicit = true;
  }

  static void refuse_excluded_text(const Field& field, const std::vector<Message>& answer) {
    for (const Message& message : answer) {
      if (!message.is_answer()) continue;
      if (message.is_learned && std::ranges::all_of(message.parts, &ContentPart::is_learned)) continue;
      field.refuse("marks some of its answer as not to be learned, but an answer is judged as a whole",
                   "Remove the mark, or give its key to --ignore_columns");
    }
  }

  Conversation prompt_;
  std::array<std::vector<Message>, 2> answers_;
  PreferencePair pair_;
};

}  // namespace

std::vector<std::string> pair_columns() {
  return {"prompt", "chosen", "rejected", "chosen_messages", "rejected_messages"};
}

PreferencePair pair_of(const Record& record, std::span<const std::string> ignored, bool reads_margin) {
  return PairReader(record, ignored).read(reads_margin);
}

}  // namespace strain
