#include "trainer/remote/model_code.h"

#include <nlohmann/json.hpp>
#include <set>

#include "trainer/io/input_file.h"

namespace strain {
namespace {

constexpr std::string_view kWordBytes = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
constexpr std::string_view kImport = "from .";
constexpr size_t kMaxModules = 100;
constexpr size_t kMaxCodeBytes = 4 << 20;

// Obtains the module whose name `start` begins with, and then the modules that it imports.
void gather_module(std::string_view start, const ObtainCode& obtain, std::set<std::string>& seen) {
  const std::string file = std::string(start.substr(0, start.find_first_not_of(kWordBytes))) + ".py";
  if (file == ".py" || seen.size() == kMaxModules || !seen.insert(file).second) return;
  const std::optional<std::filesystem::path> path = obtain(file);
  if (!path) return;
  InputFile input(*path, "the model's code");
  const std::string code = input.read(std::min<size_t>(input.size_bytes(), kMaxCodeBytes));
  for (size_t at = code.find(kImport); at != std::string::npos; at = code.find(kImport, at + 1)) {
    gather_module(std::string_view(code).substr(at + kImport.size()), obtain, seen);
  }
}

}  // namespace

// Each entry is MODULE.CLASS or REPOSITORY--MODULE.CLASS, or a list of those.
void gather_code(const nlohmann::json& settings, const ObtainCode& obtain) {
  if (!settings.contains("auto_map")) return;
  std::set<std::string> seen;
  for (const nlohmann::json& classes : settings["auto_map"]) {
    for (const nlohmann::json& entry : classes) {
      if (!entry.is_string()) continue;
      const std::string name = entry;
      const size_t dashes = name.find("--");
      gather_module(name.substr(dashes == std::string::npos ? 0 : dashes + 2), obtain, seen);
    }
  }
}

}  // namespace strain
