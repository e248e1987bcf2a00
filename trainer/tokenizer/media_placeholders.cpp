#include "trainer/tokenizer/media_placeholders.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {

MediaPlaceholders::MediaPlaceholders(const Tokenizer& tokenizer)
    : text_vocabulary_size_(tokenizer.vocabulary_size()) {
  const std::map<std::string, std::string> named = tokenizer.named_special_tokens();
  for (const auto& [key, medium] :
       {std::pair{"image_token", "an image"}, {"video_token", "a video"}, {"audio_token", "a sound"}}) {
    const auto token = named.find(key);
    const std::optional<int32_t> id = token != named.end() ? tokenizer.id_of(token->second) : std::nullopt;
    if (id) placeholders_.push_back({*id, token->second, medium});
  }
  while (std::ranges::count(placeholders_, text_vocabulary_size_ - 1, &Placeholder::id) > 0)
    --text_vocabulary_size_;
}

void MediaPlaceholders::refuse_in(std::span<const int32_t> ids) const {
  for (const Placeholder& placeholder : placeholders_) {
    if (std::ranges::find(ids, placeholder.id) == ids.end()) continue;
    throw Error("the text has the token {}, which stands for {}, and strain reads only text. Remove it.",
                in_quotes(placeholder.token), placeholder.medium);
  }
}

}  // namespace strain
