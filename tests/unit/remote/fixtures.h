#pragma once

#include <cstdlib>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/files.h"
#include "tests/support/process.h"
#include "trainer/remote/fetch.h"

namespace strain::test {

// Runs oracle.py, and returns what it prints.
inline std::string oracle(const Command& arguments) {
  return run_ok(Command{python(), source_dir() / "tests/unit/remote/oracle.py"} + arguments).out;
}

// Returns the contents of the files, concatenated.
inline std::string contents_of(const std::vector<std::filesystem::path>& files) {
  std::string all;
  for (const std::filesystem::path& file : files) all += contents(file);
  return all;
}

// Provides an empty cache, and an environment that has no token or key and points only at the loopback
// address.
class PrivateCache {
 public:
  PrivateCache() {
    for (const char* name : {"HF_HUB_CACHE",
                             "HUGGINGFACE_HUB_CACHE",
                             "HF_TOKEN",
                             "HF_TOKEN_PATH",
                             "HUGGING_FACE_HUB_TOKEN",
                             "HF_HUB_OFFLINE",
                             "TRANSFORMERS_OFFLINE",
                             "HF_HUB_ETAG_TIMEOUT",
                             "HF_HUB_DOWNLOAD_TIMEOUT",
                             "HF_ASSETS_CACHE",
                             "HUGGINGFACE_ASSETS_CACHE",
                             "HF_HUB_DISABLE_IMPLICIT_TOKEN",
                             "HF_OIDC_RESOURCE",
                             "AWS_ACCESS_KEY_ID",
                             "AWS_SECRET_ACCESS_KEY",
                             "AWS_SESSION_TOKEN",
                             "AWS_SECURITY_TOKEN",
                             "AWS_PROFILE",
                             "AWS_DEFAULT_PROFILE",
                             "AWS_REGION",
                             "AWS_DEFAULT_REGION",
                             "AWS_ENDPOINT_URL_S3",
                             "AWS_CA_BUNDLE",
                             "AWS_MAX_ATTEMPTS",
                             "AWS_WEB_IDENTITY_TOKEN_FILE"}) {
      set(name, "");
    }
    set("HF_HOME", home.path());
    set("HF_ENDPOINT", "http://127.0.0.1:0");
    set("AWS_ENDPOINT_URL", "http://127.0.0.1:0");
    set("AWS_SHARED_CREDENTIALS_FILE", home / "credentials");
    set("AWS_CONFIG_FILE", home / "config");
    set("AWS_EC2_METADATA_DISABLED", "true");
    set("no_proxy", "*");
  }
  ~PrivateCache() {
    for (const auto& [name, value] : saved_)
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }
  PrivateCache(const PrivateCache&) = delete;
  PrivateCache& operator=(const PrivateCache&) = delete;

  // Sets an environment variable until the test ends. An empty value unsets it.
  void set(const char* name, const std::string& value) {
    const char* old = std::getenv(name);
    saved_.try_emplace(name, old == nullptr ? std::nullopt : std::optional<std::string>(old));
    value.empty() ? unsetenv(name) : setenv(name, value.c_str(), 1);
  }

  ModelFolder fetch(const std::string& name = "acme/tiny", const std::string& commit = "") {
    return fetch_model(name, {.weights = true, .tokenizer = true}, commit, notify);
  }

  ScratchDir home;
  std::string said;
  Notify notify = [this](std::string_view line) { said.append(line).append("\n"); };

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

}  // namespace strain::test
