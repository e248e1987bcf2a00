#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/error.h"
#include "trainer/hub/cache.h"
#include "trainer/hub/hub.h"

namespace strain::hub {

// The hub could not be reached, or would not serve a file.
class HubError : public Error {
 public:
  HubError(const std::string& name, std::string_view cause, std::string_view remedy)
      : Error("{}: not a folder here, and {}. {}", name, cause, remedy), cause_(std::string(cause)) {}

  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // a string that can be copied without throwing
};

// False in a build without libcurl.
bool can_download();

// Makes the snapshot of `commit`, or of the newest if that is empty, whole, and returns its commit. A caller
// that `has_fallback` would rather hear of a failure soon than wait for a slow hub.
std::string download(const ModelCache& cache, ModelParts parts, const std::string& commit, bool has_fallback,
                     const std::function<void(std::string_view)>& say);

}  // namespace strain::hub
