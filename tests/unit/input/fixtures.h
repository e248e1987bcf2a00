#pragma once

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/hub/hub.h"

namespace strain::test {

// Runs oracle.py, and returns what it prints.
inline std::string oracle(const Command& arguments) {
  return run_ok(Command{python(), source_dir() / "tests/unit/input/oracle.py"} + arguments).out;
}

inline std::filesystem::path tokenizer_folder(const std::string& name = "google-t5/t5-small") {
  return fetch_model(name, {.tokenizer = true}, "", [](std::string_view) {}).path;
}

inline std::string utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(is_big_endian ? unit >> 8 : unit);
    bytes += static_cast<char>(is_big_endian ? unit : unit >> 8);
  }
  return bytes;
}

// An empty cache, and an environment with no token that names no hub but the loopback's.
class PrivateCache {
 public:
  PrivateCache() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH", "HUGGING_FACE_HUB_TOKEN",
          "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"}) {
      set(name, "");
    }
    set("HF_HOME", home.path());
    set("HF_ENDPOINT", "http://127.0.0.1:0");
    set("no_proxy", "*");
  }
  ~PrivateCache() {
    for (const auto& [name, value] : saved_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  PrivateCache(const PrivateCache&) = delete;
  PrivateCache& operator=(const PrivateCache&) = delete;

  // An empty value unsets it.
  void set(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    saved_.try_emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

  ModelFolder fetch(const std::string& name = "acme/tiny", const std::string& commit = "") {
    return fetch_model(name, {.weights = true, .tokenizer = true}, commit,
                       [&](std::string_view line) { said.append(line).append("\n"); });
  }

  ScratchDir home;
  std::string said;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace strain::test
