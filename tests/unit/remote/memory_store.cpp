#include "tests/unit/remote/memory_store.h"

#include <fmt/format.h>

#include <sstream>
#include <utility>

namespace strain::test {
namespace {

std::string etag_of_bytes(const std::string& bytes) {
  return fmt::format("\"{:x}\"", std::hash<std::string>()(bytes));
}

std::string unescaped(std::string text) {
  for (size_t at = 0; (at = text.find('%', at)) != std::string::npos; ++at)
    text.replace(at, 3, 1, static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)));
  return text;
}

}  // namespace

HttpReply s3_refusal(int status, const std::string& code, const std::string& message) {
  return {status,
          {{"Retry-After", "0"}},
          fmt::format("<Error><Code>{}</Code><Message>{}</Message></Error>", code, message)};
}

MemoryStore::MemoryStore() {
  set("AWS_ENDPOINT_URL", server_.url());
  set("AWS_ACCESS_KEY_ID", "hush-id");
  set("AWS_SECRET_ACCESS_KEY", "hush-secret");
  set("AWS_SESSION_TOKEN", "hush-token");
}

std::string MemoryStore::take_log() {
  const std::lock_guard lock(mutex_);
  return std::exchange(log_, "");
}

HttpReply MemoryStore::answer(HttpRequest request) {
  const std::lock_guard lock(mutex_);
  log_ += fmt::format("{} {} {}\n", request.method, request.path, request.headers["Range"]);
  if (const std::optional<HttpReply> reply = intercept ? intercept(request) : std::nullopt) return *reply;
  HttpReply reply = route(request);
  if (edit_reply) edit_reply(request, reply);
  return reply;
}

HttpReply MemoryStore::route(HttpRequest& request) {
  std::istringstream url(request.path);
  std::string path;
  std::getline(url, path, '?');
  std::map<std::string, std::string> query;
  for (std::string name, value; std::getline(url, name, '=');
       query[name] = unescaped(std::exchange(value, "")))
    std::getline(url, value, '&');
  if (path == "/lab") return list(query["prefix"], !query.contains("delimiter"));

  const std::string key = unescaped(path.substr(std::string_view("/lab/").size()));
  const std::string& mark = request.headers["x-amz-meta-strain"];
  if (query.contains("uploads")) {
    unfinished_uploads[key] = {"", mark};
    return {.body = "<InitiateMultipartUploadResult><UploadId>" + key +
                    "</UploadId></InitiateMultipartUploadResult>"};
  }
  if (const std::string id = query["uploadId"]; !id.empty()) {
    if (!unfinished_uploads.contains(id)) return s3_refusal(404, "NoSuchUpload");
    if (request.method == "PUT") {
      parts_[id][std::stoi(query["partNumber"])] = request.body;
      return {.headers = {{"ETag", etag_of_bytes(request.body)}}};
    }
    Object whole = unfinished_uploads[id];
    for (const auto& [number, bytes] : parts_[id]) whole.bytes += bytes;
    HttpReply reply = request.method == "POST" ? change(request, key, whole) : HttpReply();
    if (reply.status != 200) return reply;
    unfinished_uploads.erase(id);
    parts_.erase(id);
    return reply;
  }
  if (request.method == "PUT") return change(request, key, Object{request.body, mark});
  return request.method == "DELETE" ? change(request, key, std::nullopt) : get(request, key);
}

HttpReply MemoryStore::list(const std::string& prefix, bool is_deep) const {
  std::string page;
  for (const auto& [key, object] : objects) {
    if (!key.starts_with(prefix) || (!is_deep && key.find('/', prefix.size()) != std::string::npos)) continue;
    page += fmt::format("<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag></Contents>", key,
                        object.bytes.size(), etag_of_bytes(object.bytes));
  }
  return {.body = "<ListBucketResult>" + page + "</ListBucketResult>"};
}

HttpReply MemoryStore::get(HttpRequest& request, const std::string& key) const {
  if (!objects.contains(key)) return s3_refusal(404, "NoSuchKey");
  const auto& [bytes, mark] = objects.at(key);
  const std::string &wanted = request.headers["If-Match"], &range = request.headers["Range"];
  if (conditions != Conditions::kIgnored && !wanted.empty() && wanted != etag_of_bytes(bytes))
    return s3_refusal(412, "PreconditionFailed");
  return {range.empty() ? 200 : 206,
          {{"ETag", etag_of_bytes(bytes)}, {"x-amz-meta-strain", mark}},
          bytes.substr(range.empty() ? 0 : std::stoul(range.substr(6)))};
}

HttpReply MemoryStore::change(HttpRequest& request, const std::string& key,
                              const std::optional<Object>& object) {
  const std::string& wanted = request.headers["If-Match"];
  const bool wants_none = request.headers["If-None-Match"] == "*";
  if (conditions == Conditions::kRejected && (wants_none || !wanted.empty()))
    return s3_refusal(501, "NotImplemented");
  if (conditions == Conditions::kObeyed) {
    if (!objects.contains(key) && !wanted.empty()) return s3_refusal(404, "NoSuchKey");
    if (objects.contains(key) &&
        (wants_none || (!wanted.empty() && wanted != etag_of_bytes(objects[key].bytes))))
      return s3_refusal(412, "PreconditionFailed");
  }
  objects.erase(key);
  if (object) objects[key] = *object;
  return {};
}

}  // namespace strain::test
