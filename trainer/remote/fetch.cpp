#include "trainer/remote/fetch.h"

#include <nlohmann/json.hpp>

#include "trainer/formats/peft.h"
#include "trainer/io/json_file.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/model_code.h"
#include "trainer/remote/origin.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {
namespace {

using remote::Snapshot;

void gather_code_named_in(const Snapshot& snapshot, const char* settings) {
  gather_code(read_json_object(snapshot.folder / settings, "the model's settings"),
              [&](const std::string& file) {
                return snapshot.obtain(file) ? std::optional(snapshot.folder / file) : std::nullopt;
              });
}

std::string gather_tokenizer(const Snapshot& snapshot) {
  for (const char* file : kTokenizerSettingsFiles) snapshot.obtain(file);
  // This is the only named template that strain renders. Finding others would need a file listing, which some
  // mirrors do not serve.
  snapshot.obtain("additional_chat_templates/tool_use.jinja");
  if (snapshot.obtain("tokenizer_config.json")) gather_code_named_in(snapshot, "tokenizer_config.json");
  bool has_vocabulary = false;
  for (const char* file : kVocabularyFiles) has_vocabulary |= snapshot.obtain(file);
  return has_vocabulary ? "" : kVocabularyFiles.front();
}

std::string gather_weights(const Snapshot& snapshot) {
  for (const auto& [whole, index] :
       {std::pair{kWeightsFile, kWeightsIndexFile}, {kTorchWeightsFile, kTorchWeightsIndexFile}}) {
    if (snapshot.obtain(whole)) return "";
    if (!snapshot.obtain(index)) continue;
    for (const std::string& shard : shard_names(snapshot.folder / index)) {
      if (!snapshot.obtain(shard)) return shard;
    }
    return "";
  }
  return fmt::format("{} or {}", kWeightsFile, kTorchWeightsFile);
}

// Optional files are fetched first, so that an interrupted download is not mistaken for a complete one.
std::string gather_model(const Snapshot& snapshot, const ModelParts& parts) {
  for (const std::string& file : parts.others) snapshot.obtain(file);
  const bool has_config = snapshot.obtain("config.json");
  if (parts.weights || !parts.tokenizer) {
    if (!has_config) return "config.json";
    gather_code_named_in(snapshot, "config.json");
    snapshot.obtain("generation_config.json");
  }
  std::string missing = parts.tokenizer ? gather_tokenizer(snapshot) : "";
  if (missing.empty() && parts.weights) missing = gather_weights(snapshot);
  return missing;
}

// An adapter is small, so it is always fetched whole. Its base model supplies whatever it lacks.
std::string gather_model_or_adapter(const Snapshot& snapshot, const ModelParts& parts) {
  std::string missing = gather_model(snapshot, parts);
  if (missing.empty() || !snapshot.obtain(kAdapterConfigFile)) return missing;
  for (const char* file : {kTrainedConfigFile, kBaseModelFile, "generation_config.json"})
    snapshot.obtain(file);
  if (parts.tokenizer) gather_tokenizer(snapshot);
  return snapshot.obtain(kAdapterWeightsFile) || snapshot.obtain(kTorchAdapterWeightsFile)
             ? ""
             : kAdapterWeightsFile;
}

// The model's other files are checked when they are read.
void check_links(const std::filesystem::path& folder, const ModelParts& parts) {
  require_inside(folder, "config.json");
  if (!parts.tokenizer) return;
  for (const char* file : kTokenizerFiles) require_inside(folder, file);
}

}  // namespace

bool is_s3_url(std::string_view name) { return ascii_lower_case(name.substr(0, 5)) == "s3://"; }

void check_revision(const std::string& name_or_path, const std::string& revision) {
  if (std::error_code absent;
      !revision.empty() && (is_s3_url(name_or_path) || std::filesystem::is_directory(name_or_path, absent))) {
    remote::refuse_revision(name_or_path, revision);
  }
}

ModelFolder fetch_model(const std::string& name_or_path, const ModelParts& parts, const std::string& revision,
                        const Notify& notify, Lookup lookup) {
  const std::optional<remote::Origin> origin =
      remote::origin_named(name_or_path, remote::ContentKind::kModel, revision);
  if (!origin) {
    check_links(name_or_path, parts);
    return {name_or_path, ""};
  }
  const auto gather = [&](const Snapshot& snapshot) { return gather_model_or_adapter(snapshot, parts); };
  const std::string fetched = fetch_snapshot(*origin, revision, gather, notify, lookup);
  return {origin->cache.snapshot(fetched), fetched};
}

}  // namespace strain
