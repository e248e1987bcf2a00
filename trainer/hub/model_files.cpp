#include "trainer/hub/model_files.h"

#include "trainer/tensors/safetensors.h"
#include "trainer/text/tokenizer.h"

namespace strain::hub {

// Optional files come first, so that a download that was interrupted does not pass for a whole one.
std::string gather_files(const std::filesystem::path& snapshot, ModelParts parts,
                         const std::function<bool(const std::string&)>& obtain) {
  if (!obtain("config.json")) return "config.json";
  if (parts.tokenizer) {
    for (const char* file : kTokenizerSettingsFiles) obtain(file);
    bool has_vocabulary = false;
    for (const char* file : kVocabularyFiles) has_vocabulary |= obtain(file);
    if (!has_vocabulary) return kVocabularyFiles.front();
  }
  if (parts.weights) {
    obtain("generation_config.json");
    if (obtain(kWeightsFile)) return "";
    if (!obtain(kWeightsIndexFile)) return kWeightsFile;
    for (const std::string& shard : shard_names(snapshot / kWeightsIndexFile)) {
      if (!obtain(shard)) return shard;
    }
  }
  return "";
}

}  // namespace strain::hub
