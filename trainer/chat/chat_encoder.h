#pragma once

#include <optional>
#include <vector>

#include "trainer/chat/builtin_formats.h"
#include "trainer/chat/chat.h"
#include "trainer/chat/rendered_chat.h"
#include "trainer/chat/turn_delimiters.h"

namespace strain::chat {

// Encodes conversations with one template. ChatFormat chooses the template, and documents these methods.
class ChatEncoder {
 public:
  // `builtin` is the built-in format that the template came from, or null. `first_ids` are put before every
  // text.
  ChatEncoder(ChatTemplate chat_template, const Tokenizer& tokenizer, const BuiltinFormat* builtin = nullptr,
              std::vector<int32_t> first_ids = {});

  ChatEncoding encode(const Conversation& conversation, bool learns_everything) const;
  std::vector<int32_t> generation_prompt(const Conversation& conversation) const;
  std::vector<int32_t> end_of_turn_ids() const;
  bool reads_message_key(const Conversation& conversation, const std::string& key) const;

  const ChatTemplate& chat_template() const { return template_; }

 private:
  Conversation prepared(const Conversation& conversation) const;
  void check_boundary_cost(const RenderedChat& chat, size_t answers) const;
  void insert_instruction_input(Conversation& conversation) const;

  ChatTemplate template_;
  const Tokenizer& tokenizer_;
  const BuiltinFormat* builtin_;
  std::vector<int32_t> first_ids_;
  // These two formats are recognized by their source text, so that a model exported with one of them treats
  // records as it did in training.
  bool is_alpaca_;
  bool is_safe_rlhf_;
  InputForms forms_;
  std::optional<TurnDelimiters> default_delimiters_;  // for records that set no template variables
};

}  // namespace strain::chat
