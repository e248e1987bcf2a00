#pragma once

#include <map>
#include <optional>
#include <string>

#include "trainer/remote/listing.h"
#include "trainer/remote/s3/address.h"
#include "trainer/remote/transfer.h"

namespace strain::remote {

struct S3Url {
  std::string bucket;
  std::string key;

  // Of a name that starts with s3://.
  static S3Url parse(const std::string& url);

  // The key as the start of others: empty, or with a closing slash.
  std::string prefix() const { return key.empty() || key.ends_with('/') ? key : key + '/'; }
};

// One request to a bucket.
struct S3Request {
  const char* method = "GET";
  std::string key;
  Query query;
  std::string_view body;
  std::map<std::string, std::string> headers;
};

// A connection to one bucket, for one thread. Its errors never hold a key or token. They are Unavailable
// where the server is away or busy.
class Bucket {
 public:
  enum class RetryPolicy { kFailFast, kDefault, kPersistent };

  Bucket(std::string name, AwsSettings settings, RetryPolicy retry_policy);

  // Another connection to the same bucket.
  Bucket new_connection() const { return {name_, settings_, retry_policy_}; }

  void set_retry_policy(RetryPolicy retry_policy) { retry_policy_ = retry_policy; }

  // Retries what may pass. Returns the last answer, whatever it is.
  Response attempt(const S3Request& call);

  // The same, but throws unless it succeeded. `action` goes into the error: "read", "write".
  Response require(const S3Request& call, const char* action);

  // Nothing where there is no such object, or where we may not know.
  std::optional<ListedFile> describe(const std::string& key);

  // The objects whose keys start with `prefix`, by key; unless `is_deep`, only those with no further slash.
  Listing list(const std::string& prefix, bool is_deep);

  // Throws SourceChanged if the object is no longer the one that was listed.
  void read(const std::string& key, const ListedFile& listed, const Sink& sink);

  // The same, for an object that is small enough for memory.
  std::string read(const std::string& key, const ListedFile& listed);

  [[noreturn]] void refuse(const Response& response, const std::string& key, const char* action) const;

 private:
  Retries retries() const;
  Response send(const S3Request& call, const Request& request);

  std::string name_;
  AwsSettings settings_;
  RetryPolicy retry_policy_;
  HttpClient client_;
};

// The ETag of an answer, as a listing has it.
std::string etag_of(const Response& response);

// The text of an element just below the root of an answer's XML, or "".
std::string answer_field(const Response& response, const char* name);

}  // namespace strain::remote
