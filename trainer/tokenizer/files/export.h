#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/tokenizer/files/definition.h"
#include "trainer/tokenizer/pipeline/added_tokens.h"

namespace strain::text {

// Produces the files from which both strain and AutoTokenizer can load a tokenizer.
class Export {
 public:
  // Reads the source files immediately, because they may be removed or replaced before the run ends. `added`
  // is the definition's list of added tokens, with their ids.
  Export(const TokenizerDefinition& definition, std::span<const AddedToken> added);

  // Implements Tokenizer::exported_files().
  std::vector<ExportedFile> files(std::string_view chat_template, std::string_view model_type) const;

 private:
  std::vector<ExportedFile> files_;  // every file except tokenizer_config.json
  JsonDocument config_;
  std::string own_model_type_;
  std::vector<std::string_view>
      same_classes_;  // those that a model type can force, and that give the same ids
};

// Returns a digest that is the same for a tokenizer and for its export.
std::string fingerprint_of(const TokenizerDefinition& definition, std::span<const AddedToken> added);

}  // namespace strain::text
