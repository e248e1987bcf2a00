#include "trainer/report/example_text.h"

#include <algorithm>
#include <span>

#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Ids = std::span<const int32_t>;

std::string escape_controls(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    const bool is_control = (code < ' ' && code != '\n' && code != '\t') || (code >= 0x7f && code < 0xa0);
    shown += bytes == 0 || is_control
                 ? fmt::format("\\x{:02x}",
                               bytes == 0 ? static_cast<unsigned char>(text[0]) : static_cast<unsigned>(code))
                 : std::string(text.substr(0, bytes));
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return shown;
}

// Decodes ids[first, end). Tokens that are decoded alone may lose their leading space, so the preceding token
// is decoded with them and then removed.
std::string decode_in_context(Ids ids, size_t first, size_t end, const Tokenizer& tokenizer) {
  const size_t before = first > 0 ? 1 : 0;
  const std::string context = tokenizer.decode_with_special_tokens(ids.subspan(first - before, before));
  const std::string both =
      tokenizer.decode_with_special_tokens(ids.subspan(first - before, end - first + before));
  return escape_controls(both.starts_with(context)
                             ? both.substr(context.size())
                             : tokenizer.decode_with_special_tokens(ids.subspan(first, end - first)));
}

std::string marked_sequence(Ids ids, Ids labels, const Tokenizer& tokenizer, const Marks& marks) {
  std::string text;
  const auto is_masked = [&](size_t at) { return labels[at] >= 0 && labels[at] != ids[at]; };
  for (size_t first = 0, end = 1; first < ids.size(); first = end++) {
    const bool is_learnt = labels[first] >= 0;
    while (end < ids.size() && (labels[end] >= 0) == is_learnt && !is_masked(first) && !is_masked(end)) ++end;
    std::string piece = decode_in_context(ids, first, end, tokenizer);
    if (is_masked(first)) piece += "→" + decode_in_context(labels.subspan(first, 1), 0, 1, tokenizer);
    text += is_learnt ? fmt::format("{}{}{}", marks.open, piece, marks.close) : piece;
  }
  return text;
}

}  // namespace

std::string marked_text(const LabelledExample& example, const Tokenizer& tokenizer, const Marks& marks) {
  const Ids ids = example.ids, labels = example.labels;
  if (example.labels_follow) {
    return fmt::format("{}\n{}", decode_in_context(ids, 0, ids.size(), tokenizer),
                       marked_sequence(labels, labels, tokenizer, marks));
  }
  std::string text;
  size_t first = 0;
  for (const int64_t length :
       example.lengths.empty() ? std::vector<int64_t>{std::ssize(ids)} : example.lengths) {
    if (first > 0) text += "\n--- packed with it:\n";
    text += marked_sequence(ids.subspan(first, length), labels.subspan(first, length), tokenizer, marks);
    first += length;
  }
  return text;
}

void LengthCounts::add(int64_t length) {
  ++counts_[length];
  ++count_;
  total_ += length;
}

std::string LengthCounts::spread() const {
  return fmt::format("shortest {}, median {}, 90% up to {}, 99% up to {}, longest {}", percentile(0),
                     percentile(50), percentile(90), percentile(99), percentile(100));
}

int64_t LengthCounts::percentile(int64_t percent) const {
  int64_t seen = 0;
  return std::ranges::find_if(
             counts_, [&](const auto& each) { return 100 * (seen += each.second) >= percent * count_; })
      ->first;
}

}  // namespace strain
