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

// Thrown if a source cannot be reached or will not serve a file. The caller may use a cached copy instead.
class Unavailable : public Error {
 public:
  // `lead` is the start of the message, such as "t5-small: there is no such local folder, and ".
  Unavailable(std::string_view lead, std::string_view cause, std::string_view remedy)
      : Error("{}{}. {}", lead, cause, remedy), cause_(std::string(cause)) {}

  const char* cause() const { return cause_.what(); }

 private:
  std::runtime_error cause_;  // a string that can be copied without throwing
};

// Thrown if the hub has no such branch, tag or commit.
struct UnknownRevision : Error {
  using Error::Error;
};

// Thrown if an object was replaced or removed after it had been listed.
struct SourceChanged : Error {
  using Error::Error;
};

struct RemoteFile {
  std::string name;
  std::string hash;  // hexadecimal digits that change with the contents
  std::optional<int64_t> size_bytes;
  bool is_in_xet = false;  // whether the hub keeps it in its Xet storage
};

struct FindResult {
  std::optional<RemoteFile> file;
  bool is_surely_absent = false;  // not set by a bare 404, which a mirror may give for a file that exists
};

enum class Visibility { kPublic, kRestricted, kUnknown };

// A place from which the cache downloads files: a repository on the hub, or objects in S3. A commit names one
// state of those files. Implementations retry transient failures.
class Source {
 public:
  virtual ~Source() = default;

  // Resolves `revision`, which is a branch, a tag or a commit, and returns the commit that the calls below
  // refer to. S3 always gives its current commit. With `fail_fast`, it gives up soon on a slow or failing
  // server.
  virtual std::string resolve(const std::string& revision, bool fail_fast) = 0;

  // Returns who may read the files. After a failed resolve(), it goes by what the server's refusal showed.
  virtual Visibility visibility() = 0;

  virtual Listing list() = 0;

  virtual FindResult find(const std::string& file) = 0;

  // Passes the whole file to `sink`, or throws.
  virtual void read(const RemoteFile& file, const Sink& sink) = 0;

  // Throws if `copy`, which holds what read() delivered, does not match the source's hash.
  virtual void verify(const RemoteFile& /*file*/, const std::filesystem::path& /*copy*/) {}
};

}  // namespace strain::remote
