#pragma once

#include <set>
#include <string>

#include "trainer/chat/chat_template.h"

namespace strain::chat {

// A record can express the same thing in several forms. Given the wrong form, a template may fail, drop the
// value, or print it in Python syntax. This struct lists the forms that one template accepts. The defaults
// describe the built-in formats.
struct InputForms {
  std::set<std::string> role_synonyms;     // the synonyms that it renders, such as "developer"
  std::set<std::string> roles_with_parts;  // the roles whose content may be a list of parts
  bool needs_parts = false;                // content must be a list of parts, never a string
  bool takes_missing_content = false;      // a message with tool calls may have no content
  bool takes_structured_results = false;   // a tool result may be JSON other than a string
  bool takes_arguments_as_text = false;
  bool takes_arguments_as_object = true;

  // Detects the forms by rendering probe conversations.
  static InputForms of(const ChatTemplate& chat_template);

  // Converts each value that the template does not accept into a form that it does.
  Conversation convert(Conversation conversation) const;
};

}  // namespace strain::chat
