#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/error.h"
#include "trainer/hub/listing.h"

namespace strain::hub {

// A source could not be reached, or would not serve a file, and an earlier copy may stand in.
class Unavailable : public Error {
 public:
  // `lead` starts the message: "t5-small: not a folder here, and ".
  Unavailable(std::string_view lead, std::string_view cause, std::string_view remedy)
      : Error("{}{}. {}", lead, cause, remedy), cause_(std::string(cause)) {}

  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // a string that can be copied without throwing
};

struct RemoteFile {
  std::string name;
  std::string commit;
  std::string hash;  // hexadecimal digits that change with the contents
  std::optional<int64_t> size_bytes;
};

// Where the cache gets files: a repository on the hub, or objects in S3. A commit names one state of them.
// Failures that may pass are retried.
class Source {
 public:
  virtual ~Source() = default;

  // A caller that `is_hurried` would rather hear of a failure soon than wait for a slow server.
  virtual std::string newest_commit(bool is_hurried) = 0;

  virtual Listing list(const std::string& commit) = 0;

  virtual std::optional<RemoteFile> find(const std::string& commit, const std::string& file) = 0;

  // Creates `destination` once the contents are whole.
  virtual void save(const RemoteFile& file, const std::filesystem::path& destination) = 0;
};

}  // namespace strain::hub
