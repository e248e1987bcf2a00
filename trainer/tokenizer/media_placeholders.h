#pragma once

#include <span>
#include <string>
#include <vector>

#include "trainer/tokenizer/tokenizer.h"

namespace strain {

// The tokens that a tokenizer's settings name as "image_token", "video_token" and "audio_token". A multimodal
// model replaces their embeddings, so they are not text, and a text model may have no rows for them.
class MediaPlaceholders {
 public:
  explicit MediaPlaceholders(const Tokenizer& tokenizer);

  // Returns the size of the tokenizer's vocabulary without any placeholders at its end.
  int64_t text_vocabulary_size() const { return text_vocabulary_size_; }

  // Throws if one of the ids is a placeholder.
  void refuse_in(std::span<const int32_t> ids) const;

 private:
  struct Placeholder {
    int32_t id;
    std::string token;
    const char* medium;
  };

  std::vector<Placeholder> placeholders_;
  int64_t text_vocabulary_size_;
};

}  // namespace strain
