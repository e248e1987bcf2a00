#pragma once

#include <string>
#include <vector>

#include "trainer/chat/chat_template.h"
#include "trainer/chat/input_forms.h"

namespace strain::chat {

// What a template writes around an answer. It is found from how the text of a sample grows with each message.
struct TurnDelimiters {
  // The text from the end of the message before an answer to the end of the generation prompt.
  struct Opening {
    std::string header;   // stands before every answer: "<|im_end|>\n<|im_start|>assistant\n"
    std::string prefill;  // follows it in the generation prompt, but not in every answer: "<think>\n"
  };

  std::vector<Opening> openings;       // after a question, and after a tool's result
  std::string end;                     // ends an answer that another message follows; empty if nothing does
  std::vector<std::string> call_ends;  // the same for an answer with calls, where `end` does not follow them
  bool ends_last_answer = false;       // something ends an answer that no message follows
  std::string unconditional_prompt;    // a generation prompt that is written after the last answer too
  std::vector<std::string> stops;      // the texts after which a model has finished its turn

  // `variables` are a record's own. It is an Error if the template does not write a plain conversation.
  static TurnDelimiters of(const ChatTemplate& chat_template, const InputForms& forms,
                           const ExactJson& variables);
};

}  // namespace strain::chat
