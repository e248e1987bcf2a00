#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace strain::text {

struct SentencePiece {
  std::string text;
  float score = 0;
  bool is_control = false;  // also true for the unknown piece
  bool is_user_defined = false;
};

// Holds the parts of ModelProto, from sentencepiece_model.proto, that transformers uses.
struct SentencePieceModel {
  enum Type : uint64_t { kUnigram = 1, kBpe = 2 };

  std::vector<SentencePiece> pieces;
  size_t unknown_id = 0;
  std::string character_map;
};

// Reads a .model file. Throws if it is damaged or is not of the `wanted` type.
SentencePieceModel read_sentencepiece(const std::filesystem::path& file, SentencePieceModel::Type wanted);

}  // namespace strain::text
