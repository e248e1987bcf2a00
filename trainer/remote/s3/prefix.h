#pragma once

#include <functional>
#include <optional>
#include <string>

#include "trainer/io/input_file.h"
#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

constexpr const char* kModelConfig = "config.json";

// Lists a model's objects by name. They are directly under its prefix, except for its named chat templates.
Listing list_model_folders(Bucket& bucket, const std::string& prefix);

// This header carries the mark: metadata that strain attaches to each file that it uploads, to recognize it
// later.
constexpr const char* kMarkHeader = "x-amz-meta-strain";

struct StoredObject {
  std::string etag;
  std::string mark;  // "" if it has none
};

// The destination of an upload. Objects are named relative to the prefix. If the server denies a request,
// this class always throws, and never treats the object as absent.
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

  // These two change an object unconditionally. They are for strain's own bookkeeping objects.
  void put(const std::string& name, std::string_view bytes);
  void erase(const std::string& name);

  // These two throw if the object has changed since the latest listing. write() calls `before_commit` just
  // before the object changes, which is after a large file's parts have been sent.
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
