#include "trainer/tokenizer/pipeline/metaspace.h"

#include "trainer/tokenizer/characters.h"

namespace strain::text {

Metaspace::Metaspace(const JsonView& spec)
    : mark_(spec["replacement"].text()), splits_(spec["split"].flag(true)) {
  if (mark_.empty() || first_character(mark_).bytes != mark_.size()) {
    spec.refuse_damaged("the \"replacement\" of Metaspace is not one character");
  }
  std::string scheme = spec["add_prefix_space"].flag(true) ? "always" : "never";
  if (!spec["prepend_scheme"].is_null()) scheme = spec["prepend_scheme"].text();
  if (scheme != "always" && scheme != "first" && scheme != "never") {
    spec.refuse_unsupported("the prepend_scheme", scheme);
  }
  marks_first_ = scheme != "never";
  marks_others_ = scheme == "always";
}

void Metaspace::operator()(Piece piece, const PieceSink& sink) const {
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

void Metaspace::operator()(std::vector<std::string>& tokens) const {
  bool drops_marks = marks_first_;
  for (std::string& token : tokens) {
    replace_all(token, mark_, drops_marks ? "" : " ");
    drops_marks = false;
  }
}

size_t Metaspace::space_bytes(std::string_view text) const {
  if (text.front() == ' ') return 1;
  return text.front() == mark_.front() && text.starts_with(mark_) ? mark_.size() : 0;
}

}  // namespace strain::text
