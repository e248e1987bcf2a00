#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace strain {

// What is wanted of a model besides its config.json.
struct ModelParts {
  bool weights = false;
  bool tokenizer = false;
};

struct ModelFolder {
  std::filesystem::path path;
  std::string commit;  // empty for a local folder
};

// The folder that `name_or_path` is, or else that hub name's snapshot in Hugging Face's cache, with what was
// missing downloaded. An empty `commit` asks the hub for the newest; a given one that is cached needs no
// network. `say` receives lines for the user.
ModelFolder fetch_model(const std::string& name_or_path, ModelParts parts, const std::string& commit,
                        const std::function<void(std::string_view)>& say);

}  // namespace strain
