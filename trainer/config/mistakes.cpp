#include "trainer/config/mistakes.h"

#include <algorithm>
#include <cctype>

#include "runtime/error.h"
#include "trainer/config/words.h"

namespace strain::config {
namespace {

// "--max_length" does not count as a mention of "--max".
bool mentions_flag(std::string_view message, std::string_view flag) {
  for (size_t at = message.find(flag); at != std::string_view::npos; at = message.find(flag, at + 1)) {
    const unsigned char next = at + flag.size() < message.size() ? message[at + flag.size()] : ' ';
    if (std::isalnum(next) == 0 && next != '_' && next != '-') return true;
  }
  return false;
}

}  // namespace

void Mistakes::add(std::string message) {
  if (std::ranges::count(messages_, message) == 0) messages_.push_back(std::move(message));
}

void Mistakes::collect(const std::function<void()>& check) {
  try {
    check();
  } catch (const Error& error) {
    add(error.what());
  }
}

bool Mistakes::mention(std::string_view flags) const {
  return std::ranges::any_of(split(flags), [&](const std::string& flag) {
    return std::ranges::any_of(messages_,
                               [&](const std::string& message) { return mentions_flag(message, flag); });
  });
}

void Mistakes::add_remark(std::string_view flag, std::string_view sentence) {
  for (std::string& message : messages_) {
    if (mentions_flag(message, flag)) message.append(" ").append(sentence);
  }
}

void Mistakes::throw_if_any() const {
  if (messages_.empty()) return;
  if (messages_.size() == 1) throw Error("{}", messages_.front());
  std::vector<std::string> lines;
  lines.reserve(messages_.size());
  for (const std::string& message : messages_) {
    lines.push_back(fmt::format("mistake {} of {}: {}", lines.size() + 1, messages_.size(), message));
  }
  throw Error("{}", join(lines, "\n  "));
}

}  // namespace strain::config
