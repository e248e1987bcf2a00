#include "trainer/hub/hub.h"

#include <nlohmann/json.hpp>
#include <set>

#include "trainer/hub/origin.h"
#include "trainer/hub/url.h"
#include "trainer/io/file.h"
#include "trainer/io/json_file.h"
#include "trainer/tensors/safetensors.h"
#include "trainer/text/tokenizer.h"

namespace strain {
namespace {

using hub::Snapshot;

constexpr std::string_view kWordBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";

// A module of the folder, and those that it imports from there. They are only ever copied.
void gather_module(const Snapshot& snapshot, std::string_view start, std::set<std::string>& seen) {
  constexpr size_t kMostModules = 100;
  constexpr std::string_view kImport = "from .";
  const std::string file = std::string(start.substr(0, start.find_first_not_of(kWordBytes))) + ".py";
  if (file == ".py" || seen.size() == kMostModules || !seen.insert(file).second) return;
  if (!snapshot.obtain(file)) return;
  const std::string code = read_bytes(snapshot.folder / file, "the model's code");
  for (size_t at = code.find(kImport); at != std::string::npos; at = code.find(kImport, at + 1)) {
    gather_module(snapshot, std::string_view(code).substr(at + kImport.size()), seen);
  }
}

// auto_map names classes as MODULE.CLASS, or as REPOSITORY--MODULE.CLASS.
void gather_code(const Snapshot& snapshot) {
  nlohmann::json config = read_json_object(snapshot.folder / "config.json", "the model's configuration");
  std::set<std::string> seen;
  for (const nlohmann::json& entry : config["auto_map"]) {
    if (!entry.is_string()) continue;
    const std::string name = entry;
    const size_t dashes = name.find("--");
    gather_module(snapshot, name.substr(dashes == std::string::npos ? 0 : dashes + 2), seen);
  }
}

std::string gather_tokenizer(const Snapshot& snapshot) {
  for (const char* file : kTokenizerSettingsFiles) snapshot.obtain(file);
  bool has_vocabulary = false;
  for (const char* file : kVocabularyFiles) has_vocabulary |= snapshot.obtain(file);
  return has_vocabulary ? "" : kVocabularyFiles.front();
}

std::string gather_weights(const Snapshot& snapshot) {
  snapshot.obtain("generation_config.json");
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

// Optional files come first, so that a download that was interrupted does not pass for a whole one.
std::string gather_model(const Snapshot& snapshot, ModelParts parts) {
  const bool has_config = snapshot.obtain("config.json");
  if (parts.weights || !parts.tokenizer) {
    if (!has_config) return "config.json";
    gather_code(snapshot);
  }
  std::string missing = parts.tokenizer ? gather_tokenizer(snapshot) : "";
  if (missing.empty() && parts.weights) missing = gather_weights(snapshot);
  return missing;
}

}  // namespace

bool is_s3_url(std::string_view name) { return hub::ascii_lower_case(name.substr(0, 5)) == "s3://"; }

ModelFolder fetch_model(const std::string& name_or_path, ModelParts parts, const std::string& commit,
                        const Say& say) {
  const std::optional<hub::Origin> origin = hub::origin_named(name_or_path, hub::Kind::kModel);
  if (!origin) return {name_or_path, ""};
  const auto gather = [&](const Snapshot& snapshot) { return gather_model(snapshot, parts); };
  const std::string fetched = fetch_snapshot(*origin, commit, gather, say);
  return {origin->cache.snapshot(fetched), fetched};
}

}  // namespace strain
