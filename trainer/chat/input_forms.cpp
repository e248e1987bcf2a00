#include "trainer/chat/input_forms.h"

#include "runtime/error.h"
#include "trainer/chat/jinja/python_json.h"
#include "trainer/chat/probes.h"
#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

void make_parts(Message& message) {
  message.parts = {{message.text()}};
  message.content = nullptr;
}

void convert_content(const InputForms& forms, Message& message) {
  if (!message.parts.empty()) {
    message.joins_parts =
        !forms.needs_parts && !forms.roles_with_parts.contains(canonical_role(message.role));
    return;
  }
  const bool is_taken = message.content.is_null()
                            ? forms.takes_missing_content && message.has_calls()
                            : message.content.is_string() || forms.takes_structured_results;
  if (!is_taken) message.content = message.text();
  if (forms.needs_parts && message.content.is_string()) make_parts(message);
}

void convert_arguments(const InputForms& forms, ExactJson& function) {
  ExactJson& arguments = function["arguments"];
  if (arguments.is_string() && !forms.takes_arguments_as_text) {
    const auto& text = arguments.get_ref<const std::string&>();
    std::optional<ExactJson> parsed = parse_exact_json(text);
    if (!parsed) {
      throw Error(
          "a call's \"arguments\" are not JSON, repeat a key or nest too deeply: {}. Correct the record.",
          in_quotes(text));
    }
    arguments = std::move(*parsed);
  } else if (!arguments.is_string() && !forms.takes_arguments_as_object) {
    arguments = jinja::to_python_json(arguments);
  }
}

// Returns a probe conversation, and the index of a message in it that has the given role.
std::pair<Conversation, size_t> probe_with(const std::string& role) {
  if (role == "tool") return {probe::first_messages(probe::tool_use(), 4), 2};
  Conversation conversation = probe::first_messages(probe::two_exchanges(), role == "assistant" ? 2 : 1);
  if (role == "system")
    conversation.messages.insert(conversation.messages.begin(), {role, probe::kInstructions});
  return {conversation, role == "assistant" ? 1 : 0};
}

// The order of the checks matters, because each probe is first converted to the forms detected so far.
class FormFinder {
 public:
  explicit FormFinder(const ChatTemplate& chat_template) : template_(chat_template) {}

  InputForms find() {
    forms_.needs_parts = !writes(probe_with("user").first, probe::kQuestion) && takes_parts("user");
    find_forms_of_calls();
    for (const char* role : {"system", "user", "assistant", "tool"}) {
      if (takes_parts(role)) forms_.roles_with_parts.insert(role);
    }
    for (const char* role : {"developer", "ipython", "environment"}) {
      auto [conversation, at] = converted_probe(canonical_role(role));
      conversation.messages[at].role = role;
      if (writes(conversation, conversation.messages[at].text())) forms_.role_synonyms.insert(role);
    }
    auto [conversation, at] = converted_probe("tool");
    conversation.messages[at].parts.clear();
    conversation.messages[at].content = {{"seen", probe::kResult}};
    forms_.takes_structured_results = writes(conversation, probe::kResult);
    return forms_;
  }

 private:
  bool writes(const Conversation& conversation, std::string_view wanted) const {
    return template_.try_render(conversation).value_or("").find(wanted) != std::string::npos;
  }

  std::pair<Conversation, size_t> converted_probe(const std::string& role) const {
    const auto [conversation, at] = probe_with(role);
    return {forms_.convert(conversation), at};
  }

  // A template that merely prints the list is recognized by the parts' keys appearing in its output.
  bool takes_parts(const std::string& role) const {
    auto [conversation, at] = converted_probe(role);
    const std::string word = conversation.messages[at].text();
    make_parts(conversation.messages[at]);
    return writes(conversation, word) && !writes(conversation, "'text': '" + word) &&
           !writes(conversation, R"("text": ")" + word);
  }

  void find_forms_of_calls() {
    const Conversation as_object = converted_probe("tool").first;
    Conversation as_text = as_object;
    const std::string arguments_text = fmt::format(R"({{"at":"{}"}})", probe::kArgument);
    as_text.messages[1].keys["tool_calls"][0]["function"]["arguments"] = arguments_text;
    forms_.takes_arguments_as_text = writes(as_text, arguments_text);
    forms_.takes_arguments_as_object = !forms_.takes_arguments_as_text || writes(as_object, probe::kArgument);
    Conversation bare = converted_probe("tool").first;
    bare.messages[1] = {.role = "assistant", .keys = bare.messages[1].keys};
    forms_.takes_missing_content = template_.try_render(bare).has_value();
  }

  const ChatTemplate& template_;
  InputForms forms_;
};

}  // namespace

InputForms InputForms::of(const ChatTemplate& chat_template) { return FormFinder(chat_template).find(); }

Conversation InputForms::convert(Conversation conversation) const {
  for (Message& message : conversation.messages) {
    if (!role_synonyms.contains(message.role)) message.role = canonical_role(message.role);
    convert_content(*this, message);
    if (!message.has_calls()) continue;
    for (ExactJson& call : message.keys["tool_calls"]) convert_arguments(*this, call["function"]);
  }
  return conversation;
}

}  // namespace strain::chat
