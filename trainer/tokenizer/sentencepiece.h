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
  bool is_control = false;  // or the unknown piece
  bool is_user_defined = false;
};

// The parts of sentencepiece_model.proto's ModelProto that transformers uses.
struct SentencePieceModel {
  enum Type : uint64_t { kUnigram = 1, kBpe = 2 };

  std::vector<SentencePiece> pieces;
  size_t unknown_id = 0;
  std::string character_map;
};

// A model of another type is an Error.
SentencePieceModel read_sentencepiece(const std::filesystem::path& file, SentencePieceModel::Type wanted);

}  // namespace strain::text
