#include "trainer/data/columns/conversation_reader.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/data/columns/columns.h"
#include "trainer/data/columns/template_inputs.h"
#include "trainer/data/files/column_names.h"

namespace strain {
namespace {

// Returns the record's values with the case and spacing of the names normalized, and with lists in JSON text
// parsed.
ExactJson normalized_values(const Record& record) {
  static const std::vector<std::string> lists = list_columns();
  ExactJson normalized = ExactJson::object();
  for (const auto& [column, value] : record.values.items()) {
    if (normalized.size() == kMaxFieldKeys)
      throw Error("the record has more than {} keys. Correct the record.", kMaxFieldKeys);
    const std::string name = folded(column);
    // If two names normalize to the same one, find() picks the exact match, or throws.
    const ExactJson& chosen = normalized.contains(name) ? *record.find(name) : value;
    ExactJson& cell = normalized[name] = chosen;
    if (!cell.is_string() || std::ranges::count(lists, name) == 0) continue;
    cell = cell.get_ref<const std::string&>().empty() ? nullptr : parse_list_cell(cell).value_or(cell);
  }
  return normalized;
}

}  // namespace

ConversationReader::ConversationReader(const Record& record, std::span<const std::string> ignored,
                                       bool learns_everything)
    : record_(record),
      values_(normalized_values(record)),
      log_{ignored},
      root_(values_, "", log_),
      learns_everything_(learns_everything),
      messages_(result_.unread, learns_everything) {}

std::vector<Message> ConversationReader::messages_or_text(const Field& field, const char* role) {
  return field.is_list() ? messages_.read_all(field) : std::vector<Message>{{role, field.text()}};
}

std::vector<Message> ConversationReader::read_dialogue(const Field& list) {
  const std::vector<Field> items = list.items();
  if (!items.empty() && items.front().is_object()) return messages_.read_all(list);
  std::vector<Message> messages;
  messages.reserve(items.size());
  for (const Field& item : items)
    messages.push_back({messages.size() % 2 == 0 ? "user" : "assistant", item.text()});
  return messages;
}

void ConversationReader::add_shared_columns(Conversation& conversation) {
  std::vector<Message>& messages = conversation.messages;
  std::vector<Message> earlier;
  const bool has_system = !messages.empty() && canonical_role(messages.front().role) == "system";
  const Field system = root_.first_of({"system", "system_prompt"});
  if (system && !system.text().empty()) {
    if (!has_system) earlier.push_back({"system", system.text()});
    if (has_system && messages.front().text() != system.text()) {
      system.refuse("differs from the conversation's own system message");
    }
  }
  for (const Field& pair : root_["history"].items()) {
    std::ranges::move(pair.is_object() ? std::vector{messages_.read(pair)} : read_dialogue(pair),
                      std::back_inserter(earlier));
  }
  messages.insert(messages.begin() + (has_system ? 1 : 0), earlier.begin(), earlier.end());
  conversation.tools = read_tools(root_);
  conversation.variables = read_variables(root_, result_.unread);
  const bool is_bare = earlier.empty() && conversation.tools.is_null();
  if (conversation.kind == Conversation::Kind::kCompletion && !is_bare)
    conversation.kind = Conversation::Kind::kMessages;
}

SftRecord ConversationReader::finish() {
  for (const auto& [column, value] : record_.values.items()) {
    const Field field = root_[folded(column)];
    if (field.is_empty() || field.was_read()) continue;
    result_.unread.push_back(unread_field(column, Field(value, column, log_), UnreadField::Place::kRecord));
  }
  return std::move(result_);
}

}  // namespace strain
