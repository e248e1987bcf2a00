#include "trainer/hub/download.h"

namespace strain::hub {

bool can_download() { return false; }

std::string download(const ModelCache& cache, ModelParts /*parts*/, const std::string& /*commit*/,
                     bool /*has_fallback*/, const std::function<void(std::string_view)>& /*say*/) {
  throw HubError(cache.name(), "this strain was built without libcurl and cannot download it",
                 fmt::format("Check the path, or run `hf download {}` first.", cache.name()));
}

}  // namespace strain::hub
