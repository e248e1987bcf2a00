#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trainer/io/input_file.h"
#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

constexpr const char* kModelConfig = "config.json";

// A model's files are just below its prefix, but for its named chat templates. This lists both, by name.
Listing list_model_folders(Bucket& bucket, const std::string& prefix);

// The metadata that strain attaches to each file of a model that it uploads.
constexpr const char* kMarkHeader = "x-amz-meta-strain";

struct StoredObject {
  std::string etag;
  std::string mark;  // "" if it has none
};

// The destination of an upload. Objects go by their names below the prefix. A refusal by the server is always
// an error here, and never stands for an absent object.
class Prefix {
 public:
  Prefix(std::string url, Bucket::RetryPolicy retry_policy);

  const std::string& url() const { return url_; }
  const S3Url& parts() const { return parts_; }
  Bucket& bucket() { return bucket_; }

  std::string key_of(const std::string& name) const { return parts_.prefix() + name; }
  std::string url_of(const std::string& name) const { return "s3://" + parts_.bucket + '/' + key_of(name); }

  void refresh() { objects_ = list_model_folders(bucket_, parts_.prefix()); }
  const Listing& objects() const { return objects_; }

  std::optional<StoredObject> describe(const std::string& name);
  std::string read(const std::string& name) { return bucket_.read(key_of(name), objects_.at(name)); }

  // For strain's own bookkeeping, which needs no conditions.
  void put(const std::string& name, std::string_view bytes);
  void erase(const std::string& name);

  // These two throw if the name no longer holds what the last listing showed. `before_commit` is called once
  // a large file's parts are sent, just before the object changes.
  void write(const std::string& name, const InputFile& file, const std::string& mark,
             const std::function<void()>& before_commit);
  void remove(const std::string& name);

 private:
  void change(const std::string& name, S3Request call, const std::optional<std::string>& new_mark);

  std::string url_;
  S3Url parts_;
  Bucket bucket_;
  Listing objects_;
};

}  // namespace strain::remote
