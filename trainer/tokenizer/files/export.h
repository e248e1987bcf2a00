#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/files/definition.h"
#include "trainer/tokenizer/pipeline/added_tokens.h"

namespace strain::text {

// The files from which both strain and AutoTokenizer load the described tokenizer.
class Export {
 public:
  // Reads the folder now, since it may be gone or replaced when a run ends. `added` is the description's
  // list of added tokens, with their ids.
  Export(const TokenizerDefinition& definition, std::span<const AddedToken> added);

  // As Tokenizer::exported_files.
  std::vector<ExportedFile> files(std::string_view chat_template, std::string_view model_type) const;

 private:
  std::vector<ExportedFile> files_;  // all but tokenizer_config.json
  JsonDocument config_;
  std::string own_model_type_;
  bool is_same_as_qwen2_;  // whether Qwen2Tokenizer gives the same ids
};

// The same for a description and for that of its export.
std::string fingerprint_of(const TokenizerDefinition& definition, std::span<const AddedToken> added);

}  // namespace strain::text
