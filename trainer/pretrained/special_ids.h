// Reconciles the ids of special tokens, which both a model's configuration and its tokenizer give.
#pragma once

#include "trainer/models/overrides.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

// Where the configuration's ids come from.
enum class IdSource {
  kOwnTokenizer,
  kOtherTokenizer,  // --tokenizer_name has replaced the one that the configuration was written for
  kFamily,          // --model_type
};

class SpecialIds {
 public:
  // An id that `overrides` gives is never changed. The tokenizer must outlive this.
  SpecialIds(const Tokenizer& tokenizer, IdSource source, Overrides overrides);

  // Call it before the model is built. The pad token's row of the embedding does not train, so its id must
  // not come from another tokenizer.
  void adopt_for_training(Fields& config) const;

  // Changes config.json or generation_config.json so that it agrees with the exported tokenizer.
  void adopt_for_export(Fields& settings, bool is_generation_config) const;

 private:
  std::vector<std::pair<std::string, std::optional<int32_t>>> roles() const;

  const Tokenizer& tokenizer_;
  IdSource source_;
  Overrides overrides_;
};

// Whether this key of a configuration is the id of a special token.
bool is_special_id_key(std::string_view key);

}  // namespace strain
