#pragma once

#include "tests/support/catch.h"
#include "tests/unit/remote/memory_store.h"
#include "trainer/remote/s3/upload.h"

namespace strain::test {

using ModelFiles = std::map<std::string, std::string>;

// A fixture for runs that upload their models to s3://lab/model.
class Uploads : public MemoryStore {
 public:
  // The two models differ in every file, and each has files that the other lacks.
  const ModelFiles old_model{
      {"config.json", R"({"old": 1})"},
      {"generation_config.json", "old"},
      {"tokenizer.json", "old words"},
      {"model.safetensors.index.json", R"({"weight_map": {"a": "model-1-of-1.safetensors"}})"},
      {"model-1-of-1.safetensors", "old weights"}};
  const ModelFiles new_model{{"config.json", R"({"new": 1})"},
                             {"tokenizer.json", "new words"},
                             {"additional_chat_templates/tool_use.jinja", "new template"},
                             {"model.safetensors", "new weights"}};

  Destination run_named(const std::string& name, bool overwrite = false) const {
    return {.url = "s3://lab/model", .run_id = name, .overwrite = overwrite, .folder = home / name};
  }

  void claim(const Destination& run) { claim_destination(run, notify); }

  std::vector<std::string> save(const Destination& run, const ModelFiles& model) const {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : model)
      home.write((run.folder.filename() / names.emplace_back(name)).string(), bytes);
    return names;
  }

  void upload(const Destination& run, const ModelFiles& model) {
    upload_model(run.folder, save(run, model), run, notify);
  }

  void train(const Destination& run, const ModelFiles& model) {
    claim(run);
    upload(run, model);
  }

  // Stores the files without strain's mark, as a user or the first release of strain would.
  void put_by_hand(const ModelFiles& model) {
    for (const auto& [name, bytes] : model) objects["model/" + name] = {bytes};
  }

  // Returns all objects under the prefix. Without `with_hidden`, that is the model as other programs see it.
  ModelFiles stored(bool with_hidden = true) const {
    ModelFiles files;
    for (const auto& [key, object] : objects) {
      if (key.starts_with("model/") && (with_hidden || !key.starts_with("model/.")))
        files[key.substr(6)] = object.bytes;
    }
    return files;
  }

  // Returns the model as strain reads it from the prefix.
  ModelFiles fetched() {
    const std::filesystem::path folder = fetch("s3://lab/model").path;
    ModelFiles files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_directory()) files[entry.path().lexically_relative(folder)] = contents(entry.path());
    }
    return files;
  }

  // Makes the request with this number, counted from now, and all later ones fail.
  void fail_from(int number) {
    set("AWS_MAX_ATTEMPTS", "1");
    intercept = [number](HttpRequest&) mutable {
      return --number > 0 ? std::nullopt : std::optional(s3_refusal(500, "InternalError"));
    };
  }

  // Checks that the claim is refused with this message, and that the bucket is unchanged.
  void check_refused(const Destination& run, const std::string& message) {
    const Objects before = objects;
    CHECK_THROWS_WITH(claim(run), has(message));
    CHECK((objects == before));
  }
};

}  // namespace strain::test
