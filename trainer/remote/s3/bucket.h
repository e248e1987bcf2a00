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

  // `url` must start with s3://.
  static S3Url parse(const std::string& url);

  // Returns the key as a prefix of other keys, which is empty or ends in a slash.
  std::string prefix() const { return key.empty() || key.ends_with('/') ? key : key + '/'; }
};

struct S3Request {
  const char* method = "GET";
  std::string key;
  Query query;
  std::string_view body;
  std::map<std::string, std::string> headers;
};

// A connection to one bucket, for use by one thread. Its errors never show a key or a token. It throws
// Unavailable if the server is unreachable or busy.
class Bucket {
 public:
  // kFailFast uses short timeouts and at most two attempts. kPersistent also retries if it cannot connect at
  // all.
  enum class RetryPolicy { kFailFast, kDefault, kPersistent };

  Bucket(std::string name, AwsSettings settings, RetryPolicy retry_policy);

  // Returns another connection to the same bucket.
  Bucket new_connection() const { return {name_, settings_, retry_policy_}; }

  void set_retry_policy(RetryPolicy retry_policy) { retry_policy_ = retry_policy; }

  // Sends the request and retries transient failures. Returns the last response, even if it is an error.
  Response attempt(const S3Request& call);

  // Does the same, but throws unless it succeeded. The error uses `action` as its verb, such as "read" or
  // "write".
  Response require(const S3Request& call, const char* action);

  // Returns an object's size and ETag, or nothing if it does not exist or access is denied.
  std::optional<ListedFile> describe(const std::string& key);

  // Lists the objects whose keys start with `prefix`. Unless `is_deep`, it leaves out those with a further
  // slash.
  Listing list(const std::string& prefix, bool is_deep);

  // Reads an object. Throws SourceChanged if it is no longer the one that was listed.
  void read(const std::string& key, const ListedFile& listed, const Sink& sink);

  // Does the same for an object that is small enough to keep in memory.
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

// Returns the response's ETag in the form that a listing uses.
std::string etag_of(const Response& response);

// Returns the text of a child of the root element in the response's XML, or "".
std::string answer_field(const Response& response, const char* name);

}  // namespace strain::remote
