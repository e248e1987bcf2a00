#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/error.h"
#include "trainer/remote/listing.h"
#include "trainer/remote/transfer.h"

namespace strain::remote {

// A source could not be reached, or would not serve a file, and an earlier copy may stand in.
class Unavailable : public Error {
 public:
  // `lead` starts the message: "t5-small: there is no such local folder, and ".
  Unavailable(std::string_view lead, std::string_view cause, std::string_view remedy)
      : Error("{}{}. {}", lead, cause, remedy), cause_(std::string(cause)) {}

  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // a string that can be copied without throwing
};

// The hub has no such branch, tag or commit.
struct UnknownRevision : Error {
  using Error::Error;
};

// An object was replaced or removed after it had been listed.
struct SourceChanged : Error {
  using Error::Error;
};

struct RemoteFile {
  std::string name;
  std::string hash;  // hexadecimal digits that change with the contents
  std::optional<int64_t> size_bytes;
  bool is_in_xet = false;  // the hub keeps it in its Xet storage
};

struct FindResult {
  std::optional<RemoteFile> file;
  bool is_surely_absent = false;  // a mirror or a proxy may answer 404 for a file that exists
};

enum class Visibility { kPublic, kRestricted, kUnknown };

// Where the cache gets files: a repository on the hub, or objects in S3. A commit names one state of them.
// Failures that may pass are retried.
class Source {
 public:
  virtual ~Source() = default;

  // Settles the commit that the calls below are about, and returns it. `revision` is a branch, a tag or a
  // commit; S3 has only its present one. A caller that `fail_fast` would rather hear of a failure soon than
  // wait for a slow server.
  virtual std::string resolve(const std::string& revision, bool fail_fast) = 0;

  // Who may read the files. After a `resolve` that failed, it tells what the refusal showed.
  virtual Visibility visibility() = 0;

  virtual Listing list() = 0;

  virtual FindResult find(const std::string& file) = 0;

  // Throws unless the sink has had the whole file.
  virtual void read(const RemoteFile& file, const Sink& sink) = 0;

  // Throws if the contents that `read` gave, now in `copy`, are not those that the source described.
  virtual void verify(const RemoteFile& /*file*/, const std::filesystem::path& /*copy*/) {}
};

}  // namespace strain::remote
