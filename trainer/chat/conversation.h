#pragma once

#include <array>
#include <string>
#include <vector>

#include "trainer/io/exact_json.h"

namespace strain {

// The keys under which a message can hold reasoning, in the order in which transformers looks for them.
inline constexpr std::array kReasoningKeys{"reasoning_content", "thinking", "reasoning"};

// One text part of a message whose content is a list.
struct ContentPart {
  std::string text;
  bool is_learned = true;
};

struct Message {
  std::string role;   // "system", "user", "assistant", "tool", or a synonym: see canonical_role()
  ExactJson content;  // a string or a tool's JSON result; null if absent or in `parts`
  std::vector<ContentPart> parts;  // the content, if the record gives it as a list of texts
  // Every key that the template receives, in the record's order. The entries "role" and "content" are only
  // placeholders that fix the order. Each of the "tool_calls" has a "function" with a "name" and "arguments".
  ExactJson keys = ExactJson::object();
  bool is_learned = true;    // false for an assistant message that is only part of the prompt
  bool joins_parts = false;  // whether the template receives `parts` joined into one string

  bool is_answer() const { return role == "assistant"; }
  bool has_calls() const { return keys.contains("tool_calls"); }
  bool has_reasoning() const;

  // Returns the content as one string, joining its parts. A tool result that is not a string becomes JSON.
  std::string text() const;
};

// Maps "developer" to "system", and "ipython" and "environment" to "tool". Other roles are unchanged.
std::string canonical_role(const std::string& role);

// One example for supervised fine-tuning. The model learns the assistant's messages.
struct Conversation {
  // The layout of the record that the conversation came from, where that affects how it is rendered.
  enum class Kind {
    kMessages,
    kCompletion,   // a prompt and a completion, concatenated unless the user chooses a template
    kInstruction,  // Alpaca's layout: the last user message is an instruction, and `input` goes with it
    kDialogue,     // safe-rlhf's layout
  };

  std::vector<Message> messages;
  Kind kind = Kind::kMessages;
  std::string input;
  ExactJson tools;                            // a list of tool definitions, or null
  ExactJson variables = ExactJson::object();  // extra template variables, such as enable_thinking
};

}  // namespace strain
