#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/chat/conversation.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

struct ChatEncoding {
  std::vector<int32_t> ids;     // whole: nothing is to be added to them
  std::vector<bool> is_answer;  // for each id; an answer includes the token that ends its turn
  // What the user should know. Each is completed by a count of examples: "dropped reasoning, as the chat
  // template does, in".
  std::set<std::string> notes;
};

// How a conversation is written out for one tokenizer, which must outlive this. Thread-safe.
class ChatFormat {
 public:
  // `choice` is the value of --chat_template: a built-in format's name, a Jinja file or Jinja text. Anything
  // else is an Error. If it is empty, the model's own template serves, and a missing or broken one is an
  // Error only once a conversation needs it. A plain completion never does, and with no template at all,
  // Alpaca's and safe-rlhf's records get their own formats. `date` is the day that the template takes for
  // today, as YYYY-MM-DD. If it is empty, that is today.
  ChatFormat(const Tokenizer& tokenizer, std::string_view choice, std::string_view date = "");
  ~ChatFormat();

  // A conversation that the template cannot hold is an Error, which lacks the file and the line.
  // With `learns_everything`, every token counts as an answer's.
  ChatEncoding encode(const Conversation& conversation, bool learns_everything = false) const;

  // The ids after which the model writes the next answer.
  std::vector<int32_t> generation_prompt(const Conversation& conversation) const;

  // Whether the conversation's text depends on this key of its messages.
  bool reads_message_key(const Conversation& conversation, const std::string& key) const;

  // Whether the conversation's template has a variable of this name.
  bool reads_variable(const Conversation& conversation, std::string_view name) const;

  // The tokens that end an answer or a tool call, the usual one first. None where there is no usable
  // template.
  std::vector<int32_t> end_of_turn_ids() const;

  // Whether the template writes today's date.
  bool asks_for_date() const;

  // For Tokenizer::exported_files(): the Jinja text of the user's choice. Empty where the model's own serves.
  std::string exported_template() const;

  // Changes with anything, the tokenizer's fingerprint aside, that affects encode().
  std::string fingerprint() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

// Adds what a built-in format needs and a tokenizer may lack: <|im_end|> and the like, or safe-rlhf's <pad>.
// `choice` is as for ChatFormat.
NewTokens with_tokens_of_format(NewTokens tokens, std::string_view choice);

}  // namespace strain
