#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>

#include "trainer/chat/conversation.h"
#include "trainer/chat/jinja/template.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::chat {

// A compiled Jinja template that receives a conversation in the same variables as transformers'
// apply_chat_template would set.
class ChatTemplate {
 public:
  // `name` appears in error messages, as in "the chat template in models/base". `today` is YYYY-MM-DD.
  ChatTemplate(std::string name, std::string source, const Tokenizer& tokenizer, const std::string& today);

  // With `add_generation_prompt`, the text ends with the prompt that starts the assistant's next answer.
  jinja::Rendering render(const Conversation& conversation, bool add_generation_prompt = false) const;

  // Returns the text that render() would, or nullopt if the template raises an error.
  std::optional<std::string> try_render(const Conversation& conversation,
                                        bool add_generation_prompt = false) const;

  const std::string& name() const { return name_; }
  const std::string& source() const { return source_; }
  bool marks_answers() const { return compiled_.has_generation_marks(); }
  bool uses_variable(std::string_view variable) const { return compiled_.mentions(variable); }

 private:
  std::string name_;
  std::string source_;
  jinja::Template compiled_;
  ExactJson special_tokens_;
  std::tm today_;
};

}  // namespace strain::chat
