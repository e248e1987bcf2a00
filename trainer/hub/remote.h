#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "trainer/hub/http.h"

namespace strain::hub {

struct RemoteFile {
  std::string name;
  std::string commit;
  std::string hash;  // Git's SHA-1 of a small file, or the SHA-256 of one in LFS
  std::optional<int64_t> size_bytes;
};

// One model on the hub that HF_ENDPOINT names. Failures that may pass are retried; the rest are HubErrors.
class RemoteModel {
 public:
  explicit RemoteModel(std::string name);

  // `is_hurried` asks only once, and waits only briefly.
  std::string newest_commit(bool is_hurried);

  std::optional<RemoteFile> find(const std::string& commit, const std::string& file);

  // Creates `destination` once the contents are whole and have the right hash.
  void save(const RemoteFile& file, const std::filesystem::path& destination);

 private:
  std::string url_of(const std::string& revision, const std::string& file) const;
  Response follow(Request request);
  Response head(const std::string& url, bool is_hurried);
  RemoteFile describe(const Response& response, const std::string& file) const;
  [[noreturn]] void refuse(const Response& response, const std::string& file) const;

  std::string name_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  HttpClient client_;
};

}  // namespace strain::hub
