#include "trainer/data/columns/conversation.h"

#include <algorithm>
#include <map>

#include "runtime/error.h"
#include "trainer/chat/chat.h"
#include "trainer/data/columns/conversation_reader.h"
#include "trainer/data/files/column_names.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Kind = Conversation::Kind;

// Each instance gets its own copy of the other columns, so this limits their total size.
void check_copies(const ExactJson& columns) {
  const auto instances = columns.find("instances");
  if (instances == columns.end() || !instances->is_array()) return;
  size_t shared_bytes = 0;
  for (auto column = columns.begin(); column != columns.end(); ++column)
    shared_bytes += column == instances ? 0 : column->dump().size();
  if (instances->size() * shared_bytes <= kMaxTextBytes) return;
  throw Error(
      "the record's {} instances, each with its other columns, take more than {} MiB. Divide them among "
      "several records.",
      instances->size(), kMaxTextBytes >> 20);
}

Conversation exchange(const Field& question, const Field& answer, Kind kind) {
  return {.messages = {{"user", question.text()}, {"assistant", answer.text()}}, .kind = kind};
}

Conversation instruction(const Field& task, const Field& instance) {
  const Field answer = instance.first_of({"output", "response", "answer", "completion"});
  Conversation conversation = exchange(task, answer, Kind::kInstruction);
  if (const Field input = instance.first_of({"input", "context"})) conversation.input = input.text();
  return conversation;
}

class SftRecordReader : ConversationReader {
 public:
  SftRecordReader(const Record& record, const Recipe& recipe)
      : ConversationReader(record, recipe.ignore_columns, !recipe.assistant_only_loss) {}

  SftRecord example() {
    check_copies(values_);
    result_.conversations = by_columns();
    if (result_.conversations.empty()) {
      if (!root_["text"]) refuse_columns();
      result_.text = root_["text"].text();
    }
    for (Conversation& conversation : result_.conversations) {
      add_shared_columns(conversation);
      const auto is_answer = [](const Message& each) { return each.is_answer() && each.is_learned; };
      if (!learns_everything_ && std::ranges::none_of(conversation.messages, is_answer)) {
        throw Error(
            "the conversation has no assistant message to learn from. Add one, or remove the record.");
      }
    }
    return finish();
  }

  SftRecord prompt() {
    const Field list = message_list(), given = list ? list : root_["prompt"];
    if (!given) {
      throw Error("the record has {}. Name its column \"prompt\" or \"messages\".", listed(record_.columns));
    }
    Conversation& conversation = result_.conversations.emplace_back();
    conversation.messages = messages_or_text(given, "user");
    if (!given.is_list()) conversation.kind = Kind::kCompletion;
    add_shared_columns(conversation);
    if (conversation.messages.empty() || conversation.messages.back().is_answer()) {
      given.refuse("does not end with a message to answer", "Remove the last answer");
    }
    return finish();
  }

 private:
  // The prompt and the completion may each be a list of messages. Answers inside the prompt are not trained
  // on.
  Conversation completion(const Field& prompt, const Field& rest) {
    if (!prompt.is_list() && !rest.is_list()) return exchange(prompt, rest, Kind::kCompletion);
    Conversation conversation{.messages = messages_or_text(prompt, "user")};
    for (Message& message : conversation.messages) message.is_learned = false;
    std::ranges::move(messages_or_text(rest, "assistant"), std::back_inserter(conversation.messages));
    return conversation;
  }

  std::vector<Conversation> instances() {
    std::vector<Conversation> all;
    for (const Field& instance : root_["instances"].items()) {
      all.push_back(instruction(root_["instruction"], instance));
      add_unread_members(instance, UnreadField::Place::kRecord, result_.unread);
    }
    if (all.empty()) root_["instances"].refuse("is empty");
    return all;
  }

  // Picks the layout by the columns' names. Returns no conversations if none matches.
  std::vector<Conversation> by_columns() {
    const Field& root = root_;
    if (const Field list = message_list()) return {{.messages = messages_.read_all(list)}};
    if (root["dialogue"]) {
      if (root["input"] || root["answer"]) {
        throw Error(
            "the record has both \"dialogue\" and \"input\" or \"answer\". Keep one of the two forms.");
      }
      return {{.messages = read_dialogue(root["dialogue"]), .kind = Kind::kDialogue}};
    }
    if (root["prompt"] && root["completion"]) return {completion(root["prompt"], root["completion"])};
    if (root["instruction"])
      return root["instances"] ? instances() : std::vector{instruction(root["instruction"], root)};
    if (root["input"] && root["answer"]) return {exchange(root["input"], root["answer"], Kind::kDialogue)};
    if (root["prompt"] && root["response"]) return {completion(root["prompt"], root["response"])};
    const Field question = root.first_of({"question", "input"}),
                answer = root.first_of({"answer", "output", "response"});
    if (!question || !answer) return {};
    Conversation conversation = exchange(question, answer, Kind::kInstruction);
    if (root["context"]) conversation.input = root["context"].text();
    return {conversation};
  }

  [[noreturn]] void refuse_columns() const {
    std::string found;
    for (const auto& [name, value] : values_.items()) {
      found +=
          fmt::format("{}{}{}", found.empty() ? "" : ", ", in_quotes(name), value.is_null() ? " (null)" : "");
    }
    throw Error(
        "the record holds no prompt and answer; it has {}. Name the columns \"messages\", \"conversations\", "
        "\"prompt\" and \"completion\", \"instruction\" and \"output\", \"input\" and \"answer\", "
        "\"dialogue\", or \"text\".",
        found.empty() ? "no columns" : found);
  }
};

}  // namespace

std::vector<std::string> SftRecord::unread_by(const ChatFormat& chat) const {
  using Place = UnreadField::Place;
  // Finding out whether the template reads a key means rendering it, so each answer is remembered.
  std::map<std::pair<Place, std::string>, bool> is_read;
  std::vector<std::string> names;
  for (const UnreadField& field : unread) {
    const auto [entry, is_new] = is_read.try_emplace({field.place, field.name}, false);
    if (is_new && field.place == Place::kMessage)
      entry->second = chat.reads_message_key(conversations.front(), field.name);
    if (is_new && field.place == Place::kVariable)
      entry->second = chat.reads_variable(conversations.front(), field.name);
    if (!entry->second) names.push_back(field.name_if_harmless());
  }
  return names;
}

std::vector<std::string> list_columns() {
  return {"messages", "conversations", "conversation", "dialogue", "instances", "history"};
}

SftRecord conversations_of(const Record& record, const Recipe& recipe) {
  return SftRecordReader(record, recipe).example();
}

SftRecord prompt_of(const Record& record) {
  const Recipe usual;
  return SftRecordReader(record, usual).prompt();
}

}  // namespace strain
