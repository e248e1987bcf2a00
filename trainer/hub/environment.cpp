#include "trainer/hub/environment.h"

#include <pwd.h>
#include <strings.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>

#include "runtime/error.h"

namespace strain::hub {

std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

std::filesystem::path expand_tilde(const std::string& path) {
  if (path != "~" && !path.starts_with("~/")) return path;
  std::string home = variable({"HOME"});
  if (const passwd* user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
  if (home.empty()) throw Error("{}: this user has no home folder. Set HOME.", path);
  return home + path.substr(1);
}

std::filesystem::path home_folder() {
  if (const std::string home = variable({"HF_HOME"}); !home.empty()) return expand_tilde(home);
  const std::string caches = variable({"XDG_CACHE_HOME"});
  return expand_tilde(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

const char* offline_variable() {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    for (const char* yes : {"1", "on", "yes", "true"}) {
      if (strcasecmp(variable({name}).c_str(), yes) == 0) return name;
    }
  }
  return nullptr;
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

}  // namespace strain::hub
