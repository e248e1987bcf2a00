#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "trainer/tokenizer/models/model.h"

namespace strain::text {

// The base class of WordPiece and BPE. It reads their "vocab", which maps tokens to ids, and their
// "unk_token".
class MappedModel : public Model {
 public:
  explicit MappedModel(const JsonView& spec);

  std::optional<int32_t> id_of(std::string_view token) const final {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }
  std::optional<int32_t> unknown_id() const final { return unknown_id_; }
  const std::vector<std::string>& tokens() const final { return tokens_; }
  size_t token_count() const final { return ids_.size(); }

 private:
  std::vector<std::string> tokens_;
  std::unordered_map<std::string_view, int32_t> ids_;
  std::optional<int32_t> unknown_id_;
};

}  // namespace strain::text
