#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "trainer/tokenizer/characters.h"
#include "trainer/tokenizer/pipeline/byte_alphabet.h"
#include "trainer/tokenizer/pipeline/metaspace.h"
#include "trainer/tokenizer/pipeline/regex.h"
#include "trainer/tokenizer/pipeline/stages.h"
#include "trainer/tokenizer/pipeline/step_limits.h"

namespace strain::text {
namespace {

constexpr size_t kMaxSteps = 100;  // each step adds a level to the call stack
constexpr int kMaxRewrites = 3;    // each ByteLevel or Metaspace step can multiply a text's size

// Says what happens to the matches at which a text is split. The names are those of `tokenizers`.
enum class Behavior { kRemoved, kIsolated, kMergedWithPrevious, kMergedWithNext, kContiguous };

Behavior behavior_of(const JsonView& spec) {
  if (spec.is_null() || spec.text() == "Isolated") return Behavior::kIsolated;
  if (spec.text() == "Removed") return Behavior::kRemoved;
  if (spec.text() == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (spec.text() == "MergedWithNext") return Behavior::kMergedWithNext;
  if (spec.text() != "Contiguous") spec.refuse_unsupported("the behavior", spec.text());
  return Behavior::kContiguous;
}

// Receives the matching and non-matching parts of a text in order, joins them into words as the Behavior
// says, and passes the words to the sink.
class Joiner {
 public:
  Joiner(Behavior behavior, const PieceSink& sink) : behavior_(behavior), sink_(sink) {}

  void operator()(std::string_view part, bool is_match) {
    const bool joins = (behavior_ == Behavior::kContiguous && is_match == was_match_) ||
                       (behavior_ == Behavior::kMergedWithPrevious && is_match && !was_match_) ||
                       (behavior_ == Behavior::kMergedWithNext && !is_match && was_match_);
    if (!joins) finish();
    if (!is_match || behavior_ != Behavior::kRemoved) {
      word_ = {part.data() - word_.size(), word_.size() + part.size()};
    }
    was_match_ = is_match;
  }

  void finish() {
    if (!word_.empty()) sink_({word_});
    word_ = {};
  }

 private:
  Behavior behavior_;
  const PieceSink& sink_;
  std::string_view word_;
  bool was_match_ = false;
};

PreTokenizer split_at(bool (*is_wanted)(char32_t), Behavior behavior) {
  return [=](Piece piece, const PieceSink& sink) {
    Joiner joiner(behavior, sink);
    const char* done = piece.text.begin();
    for_characters(piece.text, [&](char32_t code, std::string_view bytes) {
      if (!is_wanted(code)) return;
      if (done < bytes.begin()) joiner({done, bytes.begin()}, false);
      joiner(bytes, true);
      done = bytes.end();
    });
    if (done < piece.text.end()) joiner({done, piece.text.end()}, false);
    joiner.finish();
  };
}

PreTokenizer split_at(const Regex& pattern, Behavior behavior, bool is_inverted) {
  return [=](Piece piece, const PieceSink& sink) {
    Joiner joiner(behavior, sink);
    pattern.scan(piece.text,
                 [&](std::string_view part, bool is_match) { joiner(part, is_match != is_inverted); });
    joiner.finish();
  };
}

void start_with_space(Piece piece, const PieceSink& sink) {
  piece.text.front() == ' ' ? sink(piece) : sink({std::string(" ").append(piece.text)});
}

void write_byte_alphabet(Piece piece, const PieceSink& sink) {
  std::string word;
  for (const unsigned char byte : piece.text) {
    const char32_t code = kCharacterOfByte[byte];
    if (code >= 0x80) word += static_cast<char>(0xC0 | code >> 6);
    word += static_cast<char>(code >= 0x80 ? 0x80 | (code & 0x3F) : code);
  }
  sink({word});
}

void add_byte_level(const JsonView& spec, std::vector<PreTokenizer>& steps) {
  if (spec["add_prefix_space"].flag(true)) steps.emplace_back(start_with_space);
  if (spec["use_regex"].flag(true)) {
    const nlohmann::json words{
        {"Regex", R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"}};
    steps.push_back(split_at(Regex(spec.with(words)), Behavior::kIsolated, false));
  }
  steps.emplace_back(write_byte_alphabet);
}

void add_steps(const JsonView& spec, std::vector<PreTokenizer>& steps) {
  const std::string& type = spec["type"].text();
  if (type == "WhitespaceSplit" || type == "Whitespace" || type == "BertPreTokenizer") {
    steps.push_back(split_at(is_space, Behavior::kRemoved));
    if (type == "Whitespace") steps.push_back(split_at(is_word_character, Behavior::kContiguous));
    if (type == "BertPreTokenizer") steps.push_back(split_at(is_punctuation, Behavior::kIsolated));
  } else if (type == "Punctuation") {
    steps.push_back(split_at(is_punctuation, behavior_of(spec["behavior"])));
  } else if (type == "Digits") {
    const bool is_each_alone = spec["individual_digits"].flag(false);
    steps.push_back(split_at(is_number, is_each_alone ? Behavior::kIsolated : Behavior::kContiguous));
  } else if (type == "Split") {
    steps.push_back(
        split_at(Regex(spec["pattern"]), behavior_of(spec["behavior"]), spec["invert"].flag(false)));
  } else if (type == "ByteLevel") {
    add_byte_level(spec, steps);
  } else if (type == "Metaspace") {
    // After a split, `tokenizers` recognizes the first word by its offset in the raw text. strain keeps no
    // offsets, so it cannot reproduce that.
    if (const JsonView scheme = spec["prepend_scheme"];
        !steps.empty() && scheme.is_text() && scheme.text() == "first") {
      spec.refuse_unsupported(
          "a Metaspace step that follows another pre-tokenizer and has the prepend_scheme", "first");
    }
    steps.emplace_back(Metaspace(spec));
  } else {
    spec.refuse_unsupported("the pre-tokenizer", type);
  }
  if (steps.size() > kMaxSteps) spec.refuse_damaged("its pre-tokenizer has more than 100 steps");
}

}  // namespace

PreTokenizer make_pre_tokenizer(const JsonView& spec) {
  std::vector<PreTokenizer> steps;
  int rewrites = 0;
  for (const JsonView& step : steps_of(spec, "pretokenizers")) {
    add_steps(step, steps);
    const std::string& type = step["type"].text();
    if ((type == "ByteLevel" || type == "Metaspace") && ++rewrites > kMaxRewrites) {
      spec.refuse_damaged(fmt::format("its pre-tokenizer rewrites a text more than {} times", kMaxRewrites));
    }
  }
  PreTokenizer chain = [](Piece piece, const PieceSink& sink) { sink(piece); };
  for (PreTokenizer& step : steps) {
    chain = [earlier = std::move(chain), last = std::move(step)](Piece piece, const PieceSink& sink) {
      earlier(piece, [&](Piece part) { last(part, sink); });
    };
  }
  return chain;
}

}  // namespace strain::text
