#pragma once

#include <string>
#include <vector>

#include "trainer/chat/chat_template.h"
#include "trainer/chat/input_forms.h"

namespace strain::chat {

// The text that a template writes before and after an answer. It is detected by comparing renderings of a
// probe conversation as messages are added.
struct TurnDelimiters {
  // The text from the end of the message before an answer to the end of the generation prompt.
  struct Opening {
    std::string header;   // precedes every answer, as "<|im_end|>\n<|im_start|>assistant\n" does
    std::string prefill;  // follows it in the generation prompt, but not in every answer: "<think>\n"
  };

  std::vector<Opening> openings;       // one after a user message, and one after a tool result
  std::string end;                     // ends an answer that is not the last message; may be empty
  std::vector<std::string> call_ends;  // end an answer with tool calls, if `end` does not
  bool ends_last_answer = false;       // whether the last answer has an end marker
  std::string unconditional_prompt;    // a generation prompt that is written even when not requested
  std::vector<std::string> stops;      // the texts that show that a model has finished its turn

  // `variables` are the record's template variables. Throws if the template cannot render a plain
  // conversation.
  static TurnDelimiters of(const ChatTemplate& chat_template, const InputForms& forms,
                           const ExactJson& variables);
};

}  // namespace strain::chat
