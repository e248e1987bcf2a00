#include "trainer/remote/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <regex>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::remote {
namespace {

std::string expand_user(const std::string& path) {
  if (!path.starts_with('~')) return path;
  const size_t slash = std::min(path.find('/'), path.size());
  const std::string name = path.substr(1, slash - 1);
  std::string home = name.empty() ? environment_variable("HOME") : "";
  if (home.empty()) {
    const passwd* user = name.empty() ? getpwuid(getuid()) : getpwnam(name.c_str());
    if (user == nullptr && name.empty()) throw Error("{}: this user has no home folder. Set HOME.", path);
    if (user == nullptr) return path;
    home = user->pw_dir;
  }
  home.erase(home.find_last_not_of('/') + 1);
  home += path.substr(slash);
  return home.empty() ? "/" : home;
}

std::string expand_variables(std::string path) {
  if (path.find('$') == std::string::npos) return path;
  const std::regex reference(R"(\$(?:(\w+)|\{([^}]*)\}))");
  std::string expanded;
  for (std::smatch match; std::regex_search(path, match, reference); path = match.suffix()) {
    const char* value = std::getenv(match.str(match[1].matched ? 1 : 2).c_str());
    expanded += match.prefix().str() + (value != nullptr ? value : match.str());
  }
  return expanded + path;
}

}  // namespace

bool is_variable_true(const char* name) {
  const std::string value = ascii_lower_case(environment_variable(name));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::filesystem::path expand_path(const std::string& path) { return expand_variables(expand_user(path)); }

std::filesystem::path hf_home() {
  if (const std::string home = environment_variable("HF_HOME"); !home.empty()) return expand_path(home);
  const std::string caches = environment_variable("XDG_CACHE_HOME");
  return expand_path(caches.empty() ? "~/.cache" : caches) / "huggingface";
}

std::filesystem::path path_in_hf_home(std::initializer_list<const char*> variables, const char* name) {
  const std::string chosen = environment_variable(variables);
  return expand_path(chosen.empty() ? (hf_home() / name).string() : chosen);
}

const char* offline_variable() {
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (is_variable_true(name)) return name;
  }
  return nullptr;
}

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

}  // namespace strain::remote
