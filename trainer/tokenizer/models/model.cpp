#include "trainer/tokenizer/models/model.h"

namespace strain::text {

std::string model_type_of(const JsonView& spec) {
  // Older files have no "type", so it is inferred from the keys that are present.
  std::string type = "Unigram";
  if (!spec["unk_token"].is_null()) type = "WordPiece";
  if (!spec["merges"].is_null()) type = "BPE";
  if (!spec["type"].is_null()) type = spec["type"].text();
  return type;
}

std::unique_ptr<Model> make_model(const JsonView& spec) {
  const std::string type = model_type_of(spec);
  if (type == "WordPiece") return make_word_piece(spec);
  if (type == "BPE") return make_bpe(spec);
  if (type != "Unigram") spec.refuse_unsupported("the tokenizer model", type);
  return make_unigram(spec);
}

}  // namespace strain::text
