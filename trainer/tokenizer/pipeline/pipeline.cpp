#include "trainer/tokenizer/pipeline/pipeline.h"

#include <algorithm>

namespace strain::text {

// The model is built first, so that the error for an unsupported tokenizer names its model type.
Pipeline::Pipeline(const JsonView& spec)
    : model(make_model(spec["model"])),
      normalize(make_normalizer(spec["normalizer"])),
      pre_tokenize(make_pre_tokenizer(spec["pre_tokenizer"])),
      post_processor(make_post_processor(spec["post_processor"])),
      decode(make_decoder(spec["decoder"])),
      added(read_added_tokens(spec["added_tokens"], *model, normalize)),
      in_raw_text_(added, false),
      in_normalized_text_(added, true),
      added_index_(model->tokens().size(), -1) {
  for (int32_t index = 0; index < std::ssize(added); ++index) {
    if (added[index].id >= size()) added_index_.resize(added[index].id + 1, -1);
    added_index_[added[index].id] = index;
  }
  const auto is_outside = [&](int32_t id) { return id >= size(); };
  if (std::ranges::any_of(post_processor.before, is_outside) ||
      std::ranges::any_of(post_processor.after, is_outside)) {
    spec.refuse_damaged("its post-processor adds an id outside the vocabulary");
  }
}

void Pipeline::run(Piece input, size_t max_ids, std::vector<int32_t>& ids,
                   std::vector<RestartPoint>* restart_points) const {
  const PieceSink on_word = [&](Piece word) {
    if (ids.size() <= max_ids) model->encode(word.text, ids);
  };
  const auto with_restart_points = [&](Piece piece, const auto& work) {
    const size_t start = piece.text.data() - input.text.data();
    if (restart_points != nullptr) restart_points->push_back({start, ids.size()});
    work(piece);
    if (restart_points != nullptr) restart_points->push_back({start + piece.text.size(), ids.size()});
  };
  const PieceSink to_words = [&](Piece piece) { pre_tokenize(piece, on_word); };
  in_raw_text_.split(input, ids, [&](Piece raw) {
    if (ids.size() > max_ids) return;
    if (normalize) {
      with_restart_points(raw, [&](Piece piece) {
        in_normalized_text_.split({normalize(piece.text), piece.is_first}, ids, to_words);
      });
    } else {
      in_normalized_text_.split(raw, ids, [&](Piece piece) { with_restart_points(piece, to_words); });
    }
  });
}

void Pipeline::encode(std::string_view text, size_t max_ids, std::vector<int32_t>& ids) const {
  run({text, true}, max_ids, ids, nullptr);
}

// The stages do not track offsets. So each offset is located by encoding the text again, from the last
// restart point up to that offset.
std::vector<int32_t> Pipeline::encode(std::string_view text, std::span<const size_t> offsets,
                                      std::vector<TokenBoundary>& boundaries) const {
  std::vector<int32_t> ids;
  std::vector<RestartPoint> restart_points{{0, 0}};
  run({text, true}, SIZE_MAX, ids, &restart_points);
  restart_points.push_back({text.size(), ids.size()});
  boundaries.clear();
  std::vector<int32_t> prefix;
  for (const size_t offset : offsets) {
    const RestartPoint restart =
        *(std::ranges::upper_bound(restart_points, offset, {}, &RestartPoint::byte) - 1);
    prefix.clear();
    run({text.substr(restart.byte, offset - restart.byte), restart.byte == 0}, SIZE_MAX, prefix, nullptr);
    const TokenBoundary within = align(prefix, std::span(ids).subspan(restart.tokens));
    const auto earlier = static_cast<int64_t>(restart.tokens);
    boundaries.push_back({earlier + within.ended, earlier + within.started,
                          std::min(earlier + within.alone, std::ssize(ids))});
  }
  return ids;
}

// Finds where the tokens of a prefix end within the tokens of the whole text. After the point where the two
// differ, it compares the tokens' lengths in bytes.
TokenBoundary Pipeline::align(std::span<const int32_t> prefix, std::span<const int32_t> whole) const {
  int64_t count = std::ranges::mismatch(prefix, whole).in1 - prefix.begin();
  int64_t bytes_left = 0;
  for (const int32_t id : prefix.subspan(count)) bytes_left += std::ssize(token(id));
  while (bytes_left > 0 && count < std::ssize(whole)) bytes_left -= std::ssize(token(whole[count++]));
  return {bytes_left < 0 ? count - 1 : count, count, std::ssize(prefix)};
}

const AddedToken* Pipeline::added_token(int32_t id) const {
  return id >= 0 && id < size() && added_index_[id] >= 0 ? &added[added_index_[id]] : nullptr;
}

std::string_view Pipeline::token(int32_t id) const {
  if (const AddedToken* found = added_token(id)) return found->content;
  return id >= 0 && id < std::ssize(model->tokens()) ? model->tokens()[id] : std::string_view();
}

std::optional<int32_t> Pipeline::id_of(std::string_view token) const {
  const auto found = std::ranges::find(added, token, &AddedToken::content);
  return found == added.end() ? model->id_of(token) : found->id;
}

}  // namespace strain::text
