#include "trainer/chat/conversation.h"

#include <algorithm>

#include "trainer/chat/jinja/python_json.h"

namespace strain {

bool Message::has_reasoning() const {
  return std::ranges::any_of(kReasoningKeys,
                             [&](const char* key) { return !keys.value(key, std::string()).empty(); });
}

std::string Message::text() const {
  if (content.is_string()) return content.get<std::string>();
  if (!content.is_null()) return jinja::to_python_json(content);
  std::string joined;
  for (const ContentPart& part : parts) joined += part.text;
  return joined;
}

std::string canonical_role(const std::string& role) {
  if (role == "developer") return "system";
  return role == "ipython" || role == "environment" ? "tool" : role;
}

}  // namespace strain
