#include "trainer/text/components.h"

#include "trainer/io/unicode.h"
#include "trainer/text/unigram.h"

namespace strain::text {
namespace {

constexpr size_t kMaxSteps = 100;  // each is a level of the call stack

void split_at_spaces(Piece piece, const PieceSink& sink) {
  size_t start = 0;
  for (size_t at = 0; at < piece.text.size();) {
    const Character next = first_character(piece.text.substr(at));
    if (is_space(next.code)) {
      if (at > start) sink({piece.text.substr(start, at - start)});
      start = at + next.bytes;
    }
    at += next.bytes;
  }
  if (start < piece.text.size()) sink({piece.text.substr(start)});
}

// SentencePiece's convention: a space is written as a visible mark at the start of the next word.
class Metaspace {
 public:
  explicit Metaspace(const Spec& spec)
      : mark_(spec["replacement"].text()), splits_(spec["split"].flag(true)) {
    if (mark_.empty() || first_character(mark_).bytes != mark_.size()) {
      spec.refuse_damaged("the \"replacement\" of Metaspace is not one character");
    }
    std::string scheme = spec["add_prefix_space"].flag(true) ? "always" : "never";
    if (!spec["prepend_scheme"].is_null()) scheme = spec["prepend_scheme"].text();
    if (scheme != "always" && scheme != "first" && scheme != "never") {
      spec.refuse_unknown("the prepend_scheme", scheme);
    }
    marks_first_ = scheme != "never";
    marks_others_ = scheme == "always";
  }

  void operator()(Piece piece, const PieceSink& sink) const {
    std::string word;
    const auto emit = [&] {
      if (word.empty()) return;
      sink({word});
      word.clear();
    };
    if ((piece.is_first ? marks_first_ : marks_others_) && space_bytes(piece.text) == 0) word = mark_;
    for (std::string_view rest = piece.text; !rest.empty();) {
      if (const size_t bytes = space_bytes(rest); bytes > 0) {
        if (splits_) emit();
        word += mark_;
        rest.remove_prefix(bytes);
      } else {
        word += rest.front();
        rest.remove_prefix(1);
      }
    }
    emit();
  }

  std::string operator()(const std::vector<std::string_view>& tokens) const {
    std::string text;
    bool drops_marks = marks_first_;
    for (std::string_view token : tokens) {
      for (size_t at = 0; (at = token.find(mark_)) != std::string_view::npos;) {
        text.append(token, 0, at).append(drops_marks ? "" : " ");
        token.remove_prefix(at + mark_.size());
      }
      text += token;
      drops_marks = false;
    }
    return text;
  }

 private:
  size_t space_bytes(std::string_view text) const {
    if (text.front() == ' ') return 1;
    return text.front() == mark_.front() && text.starts_with(mark_) ? mark_.size() : 0;
  }

  std::string mark_;
  bool splits_;
  bool marks_first_;
  bool marks_others_;
};

std::string join_with_spaces(const std::vector<std::string_view>& tokens) {
  std::string text;
  for (size_t i = 0; i < tokens.size(); ++i) text.append(i == 0 ? "" : " ").append(tokens[i]);
  return text;
}

void add_steps(const Spec& spec, std::vector<PreTokenizer>& steps) {
  const std::string& type = spec["type"].text();
  if (type == "Sequence") {
    for (const Spec& step : spec["pretokenizers"].items()) add_steps(step, steps);
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(split_at_spaces);
  } else if (type == "Metaspace") {
    // After a split, `tokenizers` tells the first word by offsets into the raw text, which are not kept here.
    if (const Spec scheme = spec["prepend_scheme"];
        !steps.empty() && scheme.is_text() && scheme.text() == "first") {
      spec.refuse_unknown("a later pre-tokenizer with the prepend_scheme", "first");
    }
    steps.emplace_back(Metaspace(spec));
  } else {
    spec.refuse_unknown("the pre-tokenizer", type);
  }
  if (steps.size() > kMaxSteps) spec.refuse_damaged("its pre-tokenizer has more than 100 steps");
}

}  // namespace

PreTokenizer make_pre_tokenizer(const Spec& spec) {
  std::vector<PreTokenizer> steps;
  if (!spec.is_null()) add_steps(spec, steps);
  PreTokenizer chain = [](Piece piece, const PieceSink& sink) { sink(piece); };
  for (PreTokenizer& step : steps) {
    chain = [earlier = std::move(chain), last = std::move(step)](Piece piece, const PieceSink& sink) {
      earlier(piece, [&](Piece part) { last(part, sink); });
    };
  }
  return chain;
}

std::unique_ptr<Model> make_model(const Spec& spec) {
  // Early files leave the type to be told from the keys.
  std::string type = "Unigram";
  if (!spec["unk_token"].is_null()) type = "WordPiece";
  if (!spec["merges"].is_null()) type = "BPE";
  if (!spec["type"].is_null()) type = spec["type"].text();
  if (type != "Unigram") spec.refuse_unknown("the tokenizer model", type);
  return make_unigram(spec);
}

PostProcessor make_post_processor(const Spec& spec) {
  if (spec.is_null()) return {};
  if (const std::string& type = spec["type"].text(); type != "TemplateProcessing") {
    spec.refuse_unknown("the post-processor", type);
  }
  PostProcessor frame;
  int texts = 0;
  for (const Spec& part : spec["single"].items()) {
    if (!part["Sequence"].is_null()) {
      ++texts;
      continue;
    }
    const std::string& name = part["SpecialToken"]["id"].text();
    const std::vector<Spec> ids = spec["special_tokens"][name]["ids"].items();
    if (ids.empty()) spec.refuse_damaged("its template has no id for " + in_quotes(name));
    for (const Spec& id : ids) (texts == 0 ? frame.before : frame.after).push_back(id.id());
  }
  if (texts != 1) spec.refuse_damaged("its template does not hold the text exactly once");
  return frame;
}

Decoder make_decoder(const Spec& spec) {
  if (spec.is_null()) return join_with_spaces;
  if (const std::string& type = spec["type"].text(); type != "Metaspace") {
    spec.refuse_unknown("the decoder", type);
  }
  return Metaspace(spec);
}

}  // namespace strain::text
