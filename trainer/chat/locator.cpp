#include "trainer/chat/locator.h"

#include <algorithm>
#include <charconv>
#include <optional>

#include "runtime/error.h"

namespace strain::chat {
namespace {

constexpr size_t kNumberDigits = 9;
constexpr int64_t kMaxRenderings = 1000, kMinRenderings = 16;
constexpr int64_t kMaxRenderedBytes = 64 << 20;

// Returns a marker prefix that does not occur in `text`. It is a 9 followed by octal digits, so two
// occurrences can never overlap.
std::string prefix_absent_from(std::string_view text) {
  for (size_t seed = std::hash<std::string_view>()(text);; ++seed) {
    std::string prefix = fmt::format("9{:010o}", seed % (1U << 30));
    if (text.find(prefix) == std::string_view::npos) return prefix;
  }
}

// A rendering with its markers removed, and the offset at which each marker first appeared. Text number n has
// the markers 2n and 2n + 1.
struct Unmarked {
  std::string text;
  std::vector<std::optional<size_t>> offsets;

  Unmarked(std::string_view marked, const Markers& markers) : offsets(2 * (markers.last - markers.first)) {
    for (size_t at; (at = marked.find(markers.prefix)) != std::string_view::npos;) {
      text += marked.substr(0, at);
      const std::string_view digits = marked.substr(at + markers.prefix.size(), kNumberDigits);
      size_t number = SIZE_MAX;
      std::from_chars(digits.data(), digits.data() + digits.size(), number);
      number -= 2 * markers.first;
      if (number < offsets.size() && !offsets[number]) offsets[number] = text.size();
      marked.remove_prefix(at + markers.prefix.size() + digits.size());
    }
    text += marked;
  }

  // Maps an offset in this text to `other`. That works if the two texts agree either before or after the
  // offset.
  std::optional<size_t> offset_in(std::string_view other, std::optional<size_t> offset) const {
    if (!offset || other.starts_with(std::string_view(text).substr(0, *offset))) return offset;
    if (!other.ends_with(std::string_view(text).substr(*offset))) return std::nullopt;
    return other.size() - (text.size() - *offset);
  }
};

Location between(std::optional<size_t> begin, std::optional<size_t> end, Passage::Status with_neither) {
  if (!begin && !end) return {with_neither};
  const size_t one = begin ? *begin : *end, other = end.value_or(one);
  return {Passage::Status::kWritten, {std::min(one, other), std::max(one, other)}};
}

}  // namespace

std::string Markers::around(size_t number, std::string_view text) const {
  if (number < first || number >= last) return std::string(text);
  return fmt::format("{0}{1:0{4}}{2}{0}{3:0{4}}", prefix, 2 * number, text, 2 * number + 1, kNumberDigits);
}

Locator::Locator(const ChatTemplate& chat_template, std::string_view text)
    : template_(chat_template),
      text_(text),
      prefix_(prefix_absent_from(text)),
      renderings_left_(
          std::clamp<int64_t>(kMaxRenderedBytes / (std::ssize(text) + 1), kMinRenderings, kMaxRenderings)) {}

std::vector<Location> Locator::find(size_t count, const Marking& marking) {
  std::vector<Location> found(count);
  if (count > 0) search({prefix_, 0, count}, marking, found);
  return found;
}

void Locator::search(const Markers& markers, const Marking& marking, std::vector<Location>& found) {
  if (renderings_left_-- == 0) {
    throw Error(
        "{} rewrites so many of this conversation's texts that strain cannot find the answers. Split the "
        "conversation, or give another template with --chat_template.",
        template_.name());
  }
  const std::optional<std::string> marked = template_.try_render(marking(markers));
  const Unmarked unmarked(marked.value_or(""), markers);
  const auto& offsets = unmarked.offsets;
  if (marked && unmarked.text == text_) {
    for (size_t i = 0; i < offsets.size(); i += 2)
      found[markers.first + i / 2] = between(offsets[i], offsets[i + 1], Passage::Status::kDropped);
  } else if (offsets.size() == 2) {
    found[markers.first] = between(unmarked.offset_in(text_, offsets[0]),
                                   unmarked.offset_in(text_, offsets[1]), Passage::Status::kUnknown);
  } else {
    const size_t middle = (markers.first + markers.last) / 2;
    search({prefix_, markers.first, middle}, marking, found);
    search({prefix_, middle, markers.last}, marking, found);
  }
}

}  // namespace strain::chat
