#include "trainer/remote/s3/prefix.h"

#include "runtime/error.h"
#include "trainer/remote/fetch.h"
#include "trainer/remote/s3/multipart.h"

namespace strain::remote {
namespace {

S3Url parse_destination(const std::string& url) {
  if (!is_s3_url(url)) throw Error("{}: this is not an s3:// URL. Write s3://BUCKET/PREFIX.", url);
  S3Url parts = S3Url::parse(url);
  if (!is_plain_path(parts.prefix() + kModelConfig)) {
    throw Error("{}: the prefix has an empty name, . or .. in it. Write it without them.", url);
  }
  return parts;
}

}  // namespace

Listing list_model_folders(Bucket& bucket, const std::string& prefix) {
  Listing objects;
  for (const char* folder : {"", "additional_chat_templates/"}) {
    for (const auto& [key, file] : bucket.list(prefix + folder, /*is_deep=*/false))
      objects[key.substr(prefix.size())] = file;
  }
  return objects;
}

Prefix::Prefix(std::string url, Bucket::RetryPolicy retry_policy)
    : url_(std::move(url)),
      parts_(parse_destination(url_)),
      bucket_(parts_.bucket, read_aws_settings(), retry_policy) {}

std::optional<StoredObject> Prefix::describe(const std::string& name) {
  const Response response = bucket_.attempt({"HEAD", key_of(name)});
  if (response.status == 404) return std::nullopt;
  if (!response.succeeded()) bucket_.refuse(response, key_of(name), "read");
  return StoredObject{etag_of(response), response.header(kMarkHeader)};
}

void Prefix::put(const std::string& name, std::string_view bytes) {
  bucket_.require({"PUT", key_of(name), {}, bytes}, "write");
}

void Prefix::erase(const std::string& name) {
  const Response response = bucket_.attempt({"DELETE", key_of(name)});
  if (!response.succeeded() && response.status != 404) bucket_.refuse(response, key_of(name), "remove");
}

void Prefix::write(const std::string& name, const InputFile& file, const std::string& mark,
                   const std::function<void()>& before_commit) {
  const std::map<std::string, std::string> headers{{kMarkHeader, mark}};
  const auto commit = [&](const S3Request& call) {
    before_commit();
    change(name, call, mark);
  };
  if (file.size_bytes() <= kPartBytes)
    return commit({"PUT", key_of(name), {}, read_part(file, 0, file.size_bytes()), headers});
  MultipartUpload upload(bucket_, key_of(name), headers);
  upload.send(file);
  upload.complete(commit);
}

void Prefix::remove(const std::string& name) { change(name, {"DELETE", key_of(name)}, std::nullopt); }

// A conditional request makes the check and the change atomic. Some servers ignore the condition and others
// reject it, so the object is also checked just beforehand.
void Prefix::change(const std::string& name, S3Request call, const std::optional<std::string>& new_mark) {
  const auto listed = objects_.find(name);
  const bool is_new = listed == objects_.end();
  const auto require_as_listed = [&](const std::optional<StoredObject>& now) {
    if (is_new ? !now : now && now->etag == listed->second.id) return;
    throw Error(
        "{}: another program changed it during the upload, so strain leaves it alone. Give another prefix.",
        url_of(name));
  };
  require_as_listed(describe(name));
  const char* condition = is_new ? "If-None-Match" : "If-Match";
  call.headers[condition] = is_new ? "*" : '"' + listed->second.id + '"';
  const Response response = bucket_.attempt(call);
  if (response.succeeded()) return;

  // An earlier attempt may have succeeded although its response was lost.
  const std::optional<StoredObject> now = describe(name);
  if ((now ? std::optional(now->mark) : std::nullopt) == new_mark) return;
  require_as_listed(now);
  const char* action = new_mark ? "write" : "remove";
  const bool rejects_condition = response.status == 400 || response.status == 412 || response.status == 501;
  if (!rejects_condition) bucket_.refuse(response, call.key, action);
  call.headers.erase(condition);
  bucket_.require(call, action);
}

}  // namespace strain::remote
