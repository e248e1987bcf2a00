#include "trainer/text/sentencepiece.h"

#include <cmath>
#include <cstring>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::text {
namespace {

namespace fs = std::filesystem;

// Steps through the fields of one protocol-buffer message. SentencePiece's own interface does not give out a
// model's character map.
class Fields {
 public:
  Fields(std::string_view message, const fs::path& file) : rest_(message), file_(file) {}

  bool next() {
    if (rest_.empty()) return false;
    const uint64_t tag = take_varint();
    number = tag >> 3;
    const uint64_t wire_type = tag & 7;
    require(wire_type <= 2 || wire_type == 5);
    integer = wire_type == 0 ? take_varint() : 0;
    const uint64_t fixed_bytes = (wire_type == 1 ? 8 : 0) + (wire_type == 5 ? 4 : 0);
    bytes = take(wire_type == 2 ? take_varint() : fixed_bytes);
    return true;
  }

  Fields inner() const { return {bytes, file_}; }

  void require(bool is_sound) const {
    if (is_sound) return;
    throw Error("{}: not a whole SentencePiece model. Download or copy it again.", file_.string());
  }

  uint64_t number = 0;
  uint64_t integer = 0;
  std::string_view bytes;

 private:
  std::string_view take(uint64_t count) {
    require(count <= rest_.size());
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint64_t take_varint() {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      require(shift < 64);
      const auto byte = static_cast<uint8_t>(take(1).front());
      value |= uint64_t{byte & 0x7FU} << shift;
      if (byte < 0x80) return value;
    }
  }

  std::string_view rest_;
  const fs::path& file_;
};

// Returns whether it is the unknown piece.
bool read_piece(Fields fields, SentencePiece& piece) {
  constexpr uint64_t kUnknown = 2, kControl = 3, kUserDefined = 4;
  constexpr size_t kMaxBytes = 4096;  // eight times the longest piece that the trainer makes
  uint64_t type = 0;
  while (fields.next()) {
    if (fields.number == 1) piece.text = fields.bytes;
    if (fields.number == 2 && fields.bytes.size() == sizeof piece.score) {
      std::memcpy(&piece.score, fields.bytes.data(), sizeof piece.score);
    }
    if (fields.number == 3) type = fields.integer;
  }
  fields.require(piece.text.size() <= kMaxBytes && valid_utf8_bytes(piece.text) == piece.text.size() &&
                 std::isfinite(piece.score));
  piece.is_control = type == kUnknown || type == kControl;
  piece.is_user_defined = type == kUserDefined;
  return type == kUnknown;
}

}  // namespace

SentencePieceModel read_sentencepiece(const fs::path& file, SentencePieceModel::Type wanted) {
  constexpr uint64_t kPiece = 1, kTrainerSpec = 2, kNormalizerSpec = 3;
  const std::string bytes = read_bytes(file, "the tokenizer");
  SentencePieceModel model;
  uint64_t type = SentencePieceModel::kUnigram;
  bool has_unknown = false, has_normalizer = false;
  Fields fields(bytes, file);
  while (fields.next()) {
    if (fields.number == kPiece && read_piece(fields.inner(), model.pieces.emplace_back())) {
      model.unknown_id = model.pieces.size() - 1;
      has_unknown = true;
    }
    has_normalizer |= fields.number == kNormalizerSpec;
    if (fields.number != kTrainerSpec && fields.number != kNormalizerSpec) continue;
    for (Fields spec = fields.inner(); spec.next();) {
      if (fields.number == kTrainerSpec && spec.number == 3) type = spec.integer;
      if (fields.number == kNormalizerSpec && spec.number == 2) model.character_map = spec.bytes;
    }
  }
  // The normalizer follows the pieces, so a file that was cut between two pieces lacks it.
  fields.require(has_unknown && has_normalizer);
  if (type != wanted) {
    throw Error(
        "{}: strain reads only a {} model under this name. Add the model's tokenizer.json to the folder.",
        file.string(), wanted == SentencePieceModel::kBpe ? "BPE" : "Unigram");
  }
  return model;
}

}  // namespace strain::text
