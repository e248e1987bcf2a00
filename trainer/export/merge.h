// Merges a LoRA adapter into its base model's tensors. It goes by names alone, so it serves any family.
#pragma once

#include <map>

#include "trainer/export/shards.h"
#include "trainer/pretrained/stored_adapter.h"

namespace strain {

struct MergedModel {
  std::vector<JoinedTensor> tensors;  // the base model's, or the adapter's own where it has replaced them
  TensorUpdates updates;              // these refer to the adapter, which must outlive them
  std::map<std::string, std::string> config_changes;  // keys of config.json, and their new values as JSON
};

// `config` is the base model's configuration, or the one that the adapter was trained with. Throws if the
// adapter is for another model.
MergedModel merge_adapter(const StoredAdapter& adapter, const std::filesystem::path& base,
                          const Fields& config);

}  // namespace strain
