#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// Receives lines for the user.
using Say = std::function<void(std::string_view)>;

// What is wanted of a model. Its config.json always is, unless just the tokenizer is wanted.
struct ModelParts {
  bool weights = false;
  bool tokenizer = false;
  std::vector<std::string> others;  // fetched where they exist
};

struct ModelFolder {
  std::filesystem::path path;
  std::string commit;  // empty for a local folder
};

bool is_s3_url(std::string_view name);

// The folder that `name_or_path` is, or else the cached snapshot of that hub name or s3:// prefix, with what
// was missing downloaded. An empty `commit` asks for the newest; a given one that is cached needs no network.
ModelFolder fetch_model(const std::string& name_or_path, const ModelParts& parts, const std::string& commit,
                        const Say& say);

}  // namespace strain
