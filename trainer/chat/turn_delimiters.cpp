#include "trainer/chat/turn_delimiters.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/chat/probes.h"
#include "trainer/chat/tags.h"
#include "trainer/io/unicode.h"

namespace strain::chat {
namespace {

class DelimiterFinder {
 public:
  DelimiterFinder(const ChatTemplate& chat_template, const InputForms& forms, const ExactJson& variables)
      : template_(chat_template), forms_(forms), variables_(variables) {}

  TurnDelimiters find() {
    const Conversation exchanges = probe::two_exchanges();
    // Some templates require a system message, and one named "tool_use" may require tools.
    for (int attempt = 0; !add_opening(exchanges, 1, probe::kQuestion); ++attempt) {
      if (attempt == 3) refuse();
      adds_system_ = attempt != 1;
      adds_tools_ = attempt != 0;
    }
    find_ends(exchanges);
    add_opening(probe::tool_use(), 3, probe::kResult);
    for (const int calls : {2, 1}) add_call_end(probe::tool_use(calls));
    return delimiters_;
  }

 private:
  [[noreturn]] void refuse() const {
    throw Error(
        "{} does not write a plain question and answer, so strain cannot tell where an answer starts and "
        "ends. Set --chat_template to a template that marks its answers with {{% generation %}}.",
        template_.name());
  }

  // Renders a probe and returns the text after `word`. Returns nullopt if the template fails or drops the
  // word.
  std::optional<std::string> text_after(std::string_view word, Conversation conversation,
                                        bool add_generation_prompt = false) const {
    conversation.variables = variables_;
    if (adds_system_)
      conversation.messages.insert(conversation.messages.begin(), {"system", probe::kInstructions});
    if (adds_tools_) conversation.tools = probe::tool_use().tools;
    const std::string text =
        template_.try_render(forms_.convert(std::move(conversation)), add_generation_prompt).value_or("");
    const size_t at = text.rfind(word);
    if (at == std::string::npos) return std::nullopt;
    return text.substr(at + word.size());
  }

  // Works like text_after() for a probe that ends with an answer, but removes the surrounding white space and
  // any unconditional generation prompt.
  std::optional<std::string> ending_after(std::string_view word, const Conversation& conversation) const {
    const std::optional<std::string> rest = text_after(word, conversation);
    if (!rest) return std::nullopt;
    std::string_view ending = trimmed(*rest);
    if (ending.ends_with(delimiters_.unconditional_prompt))
      ending.remove_suffix(delimiters_.unconditional_prompt.size());
    return std::string(trimmed(ending));
  }

  // Records the opening of the answer that follows the first `count` messages, the last of which contains
  // `word`. Returns false if the template does not render that.
  bool add_opening(const Conversation& conversation, size_t count, std::string_view word) {
    const auto prompt =
        text_after(word, probe::first_messages(conversation, count), /*add_generation_prompt=*/true);
    const auto answered = text_after(word, conversation);
    if (!prompt || !answered) return false;
    const size_t header = std::min({common_prefix(*prompt, *answered).size(), prompt->find(kReasoningStart),
                                    prompt->find(kReasoningEnd)});
    delimiters_.openings.push_back({prompt->substr(0, header), prompt->substr(header)});
    return true;
  }

  void find_unconditional_prompt(const Conversation& exchanges) {
    const auto prompt =
        text_after(probe::kQuestion, probe::first_messages(exchanges, 1), /*add_generation_prompt=*/true);
    if (!prompt || prompt != text_after(probe::kQuestion, probe::first_messages(exchanges, 1))) return;
    const std::string_view whole = trimmed(*prompt);
    delimiters_.unconditional_prompt = trimmed(whole.substr(leading_tag(whole).size()));
  }

  void find_ends(const Conversation& exchanges) {
    find_unconditional_prompt(exchanges);
    const auto last = ending_after(probe::kLastAnswer, exchanges),
               earlier = text_after(probe::kAnswer, exchanges);
    if (!last || !earlier) refuse();
    const std::string_view followed = trimmed(*earlier);
    // The last answer may end with a different token from the others, as in gpt-oss. In GLM it has no end
    // token, and the tag that starts the next message is what ends an answer.
    delimiters_.end = trimmed(common_prefix(*last, followed));
    const bool ends_alike = !delimiters_.end.empty();
    if (!ends_alike) delimiters_.end = leading_tag(followed);
    last_ending_ = *last;
    delimiters_.ends_last_answer = !last->empty();
    if (!ends_alike && !last->empty()) delimiters_.stops.push_back(*last);
    if (!delimiters_.end.empty() && (ends_alike || !also_ends_reasoning(exchanges)))
      delimiters_.stops.push_back(delimiters_.end);
  }

  bool also_ends_reasoning(Conversation exchanges) const {
    exchanges.messages.back().keys["reasoning_content"] = probe::kReasoning;
    const std::string rest = text_after(probe::kReasoning, exchanges).value_or("");
    return rest.find(delimiters_.end) < rest.find(probe::kLastAnswer);
  }

  void add_call_end(const Conversation& conversation) {
    const auto last = ending_after(probe::kArgument, probe::first_messages(conversation, 2));
    const auto followed = text_after(probe::kArgument, conversation);
    if (!last || !followed || (delimiters_.ends_last_answer && last->ends_with(last_ending_))) return;
    const std::string_view rest = trimmed(*followed), calls = common_prefix(*last, rest);
    const std::string_view end = delimiters_.ends_last_answer
                                     ? trailing_tag(trimmed(calls))
                                     : leading_tag(trimmed(rest.substr(calls.size())));
    if (end.empty()) return;
    // The tag that ends a single call may also appear between two calls, so only the first tag found is a
    // stop. That is why find() tries two calls before one.
    if (delimiters_.call_ends.empty()) delimiters_.stops.emplace_back(end);
    delimiters_.call_ends.emplace_back(end);
  }

  const ChatTemplate& template_;
  const InputForms& forms_;
  const ExactJson& variables_;
  std::string last_ending_;  // the ending of a last answer without tool calls
  bool adds_system_ = false;
  bool adds_tools_ = false;
  TurnDelimiters delimiters_;
};

}  // namespace

TurnDelimiters TurnDelimiters::of(const ChatTemplate& chat_template, const InputForms& forms,
                                  const ExactJson& variables) {
  return DelimiterFinder(chat_template, forms, variables).find();
}

}  // namespace strain::chat
