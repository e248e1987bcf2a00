#include "trainer/hub/download.h"

#include <vector>

#include "trainer/hub/model_files.h"
#include "trainer/hub/remote.h"
#include "trainer/tensors/safetensors.h"

namespace strain::hub {

bool can_download() { return true; }

std::string download(const ModelCache& cache, ModelParts parts, const std::string& commit, bool has_fallback,
                     const std::function<void(std::string_view)>& say) {
  const std::string& name = cache.name();
  RemoteModel remote(name);
  std::string wanted = commit.empty() ? remote.newest_commit(has_fallback) : commit;
  std::vector<std::string> absent;
  const std::string missing = gather_files(cache.snapshot(wanted), parts, [&](const std::string& file) {
    if (cache.has(wanted, file)) return true;
    if (cache.is_known_absent(wanted, file)) return false;
    const std::optional<RemoteFile> found = remote.find(wanted, file);
    if (!found) {
      absent.push_back(file);
      return false;
    }
    const auto write_blob = [&](const std::filesystem::path& blob) {
      if (const int64_t megabytes = found->size_bytes.value_or(0) / 1'000'000; megabytes > 0) {
        say(fmt::format("{}: downloading {} ({} MB)", name, file, megabytes));
      }
      remote.save(*found, blob);
    };
    cache.add(wanted, file, found->hash, write_blob,
              [&] { say(fmt::format("{}: waiting for another job that is downloading {}", name, file)); });
    return true;
  });
  if (missing == kWeightsFile) {
    throw Error(
        "{}: the model has no {}, and strain reads no other weights, such as pytorch_model.bin. Load it in "
        "transformers, call save_pretrained, and name that folder.",
        name, missing);
  }
  if (!missing.empty()) throw Error("{}: the model on the hub has no {}. Choose another.", name, missing);
  // Only now, so that a mirror that lacks a needed file today is asked again tomorrow.
  for (const std::string& file : absent) cache.set_absent(wanted, file);
  return wanted;
}

}  // namespace strain::hub
