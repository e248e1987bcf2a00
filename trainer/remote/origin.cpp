#include "trainer/remote/origin.h"

#include "trainer/io/unicode.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/hub/names.h"
#include "trainer/remote/hub/repository.h"
#include "trainer/remote/s3/objects.h"

namespace strain::remote {

namespace fs = std::filesystem;

void refuse_revision(const std::string& name, const std::string& revision) {
  throw Error(
      "{}: {} has no revisions, so {} cannot be chosen. Leave the revision out, or give a name on the hub.",
      name, is_s3_url(name) ? "an s3:// source" : "a local folder", in_quotes(revision));
}

std::optional<Origin> origin_named(const std::string& name, ContentKind kind, const std::string& revision) {
  if (is_s3_url(name)) {
    Origin origin = s3_origin(name, kind);
    if (!revision.empty() && !is_commit(revision)) refuse_revision(name, revision);
    return origin;
  }
  const bool is_model = kind == ContentKind::kModel;
  const char* noun = is_model ? "model" : "data set";
  if (name.empty()) throw Error("the {}'s name is empty. Give a folder or a hub name.", noun);
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (fs::is_directory(status)) {
    if (!revision.empty()) refuse_revision(name, revision);
    return std::nullopt;
  }
  if (fs::exists(status)) {
    throw Error("{}: this is a file, and a {} is a folder. {}", name, noun,
                is_model ? "Name the folder that holds config.json."
                         : "Give a file as --train_file or --validation_file.");
  }
  if (!is_hub_name(name)) {
    throw Error("{}: cannot open the {}'s folder: {}. Check the path, or give a hub name such as {}.", name,
                noun, error.message(), is_model ? "google-t5/t5-small" : "abisee/cnn_dailymail");
  }
  if (!revision.empty() && !is_revision(revision)) {
    throw Error("{}: {} cannot be the name of a branch, a tag or a commit. Check the revision.", name,
                in_quotes(revision));
  }
  return Origin{Cache::of_repository(is_model ? "models" : "datasets", name), kind,
                [=](const Notify& notify) { return open_repository(name, kind, notify); }};
}

}  // namespace strain::remote
