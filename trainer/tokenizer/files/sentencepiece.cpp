#include "trainer/tokenizer/files/sentencepiece.h"

#include <cmath>
#include <cstring>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/protobuf.h"
#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;

// Reads one SentencePiece message, and returns whether it is the unknown piece.
bool read_piece(protobuf::Reader fields, SentencePiece& piece) {
  constexpr uint64_t kUnknown = 2, kControl = 3, kUserDefined = 4;
  constexpr size_t kMaxBytes = 4096;  // eight times the longest piece that SentencePiece's trainer makes
  uint64_t type = 0;
  while (fields.next()) {
    const auto& [number, integer, bytes] = fields.field();
    if (number == 1) piece.text = bytes;
    if (number == 2 && bytes.size() == sizeof piece.score)
      std::memcpy(&piece.score, bytes.data(), bytes.size());
    if (number == 3) type = integer;
  }
  fields.require(piece.text.size() <= kMaxBytes && valid_utf8_bytes(piece.text) == piece.text.size() &&
                 std::isfinite(piece.score));
  piece.is_control = type == kUnknown || type == kControl;
  piece.is_user_defined = type == kUserDefined;
  return type == kUnknown;
}

}  // namespace

// The file is parsed here because SentencePiece's own API does not expose a model's character map.
SentencePieceModel read_sentencepiece(const fs::path& file, SentencePieceModel::Type wanted) {
  constexpr uint64_t kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3;
  constexpr size_t kMaxPieces = 1 << 22;
  const std::string bytes = read_bytes(file, "the tokenizer");
  SentencePieceModel model;
  uint64_t type = SentencePieceModel::kUnigram;
  bool has_unknown = false, has_normalizer = false;
  const std::string error_message =
      file.string() + ": the SentencePiece model is damaged or incomplete. Download or copy it again.";
  protobuf::Reader fields(bytes, error_message);
  while (fields.next()) {
    const uint64_t part = fields.field().number;
    if (part == kPiece && read_piece(fields.inner(), model.pieces.emplace_back())) {
      model.unknown_id = model.pieces.size() - 1;
      has_unknown = true;
    }
    fields.require(model.pieces.size() <= kMaxPieces);
    has_normalizer |= part == kNormalizerSpec;
    if (part != kTrainerSpec && part != kNormalizerSpec) continue;
    for (protobuf::Reader spec = fields.inner(); spec.next();) {
      if (part == kTrainerSpec && spec.field().number == 3) type = spec.field().integer;
      if (part == kNormalizerSpec && spec.field().number == 2) model.character_map = spec.field().bytes;
    }
  }
  // The normalizer is stored after the pieces, so its absence reveals a file that was cut between two pieces.
  fields.require(has_unknown && has_normalizer);
  if (type != wanted) {
    throw Error(
        "{}: a file of this name must hold a {} model, and this one does not. Add the model's tokenizer.json "
        "to the folder.",
        file.string(), wanted == SentencePieceModel::kBpe ? "BPE" : "Unigram");
  }
  return model;
}

}  // namespace strain::text
