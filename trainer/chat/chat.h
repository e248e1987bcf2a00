// The public interface of chat templates. It turns a conversation into token ids, and marks the tokens of the
// answers, on which the loss is computed.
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
  std::vector<int32_t> ids;     // complete, including all special tokens
  std::vector<bool> is_answer;  // one flag per id; an answer includes its end-of-turn token
  // Warnings for the user. The caller appends a count of examples to each, so a note reads like "dropped
  // reasoning, as the chat template does, in".
  std::set<std::string> notes;
};

// Chooses a chat template and encodes conversations with it. The tokenizer must outlive this object. It is
// thread-safe.
class ChatFormat {
 public:
  // `choice` is the value of --chat_template: the name of a built-in format, a Jinja file or Jinja text.
  // Anything else throws.
  //
  // If `choice` is empty, the model's own template is used, and a missing or broken template throws only when
  // a conversation needs it. A plain prompt and completion never needs it. If the model has no template,
  // records in Alpaca's or safe-rlhf's layout get the built-in format of that name.
  //
  // `date` is the date that the template sees as today, in the form YYYY-MM-DD. It defaults to the real date.
  ChatFormat(const Tokenizer& tokenizer, std::string_view choice, std::string_view date = "");
  ~ChatFormat();

  // Throws if the template cannot represent the conversation; the caller adds the file and the line to the
  // message. With `learns_everything`, every token is marked as part of an answer.
  ChatEncoding encode(const Conversation& conversation, bool learns_everything = false) const;

  // Returns the ids of the prompt after which the model generates the next answer.
  std::vector<int32_t> generation_prompt(const Conversation& conversation) const;

  // Returns whether the rendered text depends on this key of the conversation's messages.
  bool reads_message_key(const Conversation& conversation, const std::string& key) const;

  // Returns whether the template chosen for the conversation uses a variable of this name.
  bool reads_variable(const Conversation& conversation, std::string_view name) const;

  // Returns the tokens that end an answer or a tool call, with the usual one first. The result is empty if
  // there is no usable template.
  std::vector<int32_t> end_of_turn_ids() const;

  // Returns whether the template uses today's date.
  bool uses_date() const;

  // Returns the Jinja text to pass to Tokenizer::exported_files(). It is empty if the model's own template is
  // to be kept.
  std::string exported_template() const;

  // Returns a digest of everything that affects encode(), except what the tokenizer's fingerprint covers.
  std::string fingerprint() const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

// Returns today's date on this host, as in 2025-01-31.
std::string local_date();

// Returns `tokens` plus those that a built-in format needs and a tokenizer may lack, such as <|im_end|> or
// safe-rlhf's <pad>. `choice` has the same meaning as in ChatFormat.
NewTokens with_tokens_of_format(NewTokens tokens, std::string_view choice);

}  // namespace strain
