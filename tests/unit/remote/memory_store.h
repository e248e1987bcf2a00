#pragma once

#include <mutex>

#include "tests/unit/remote/fixtures.h"
#include "tests/unit/remote/loopback_server.h"

namespace strain::test {

// An in-memory S3 server with the bucket "lab", for faults that a real server cannot be made to show. It does
// not check signatures. Tests may change its members only between calls, or in its hooks.
class MemoryStore : public PrivateCache {
 public:
  struct Object {
    std::string bytes;
    std::string mark;  // x-amz-meta-strain
    bool operator==(const Object&) const = default;
  };
  using Objects = std::map<std::string, Object>;
  enum class Conditions { kObeyed, kIgnored, kRejected };

  MemoryStore();

  // Returns the requests since the last call, one on each line, as the method, the path and any range.
  std::string take_log();

  Objects objects;
  std::map<std::string, Object> unfinished_uploads;  // by id, with the mark that the object will have
  Conditions conditions = Conditions::kObeyed;       // how the server treats If-Match and If-None-Match

  // This hook may answer instead of the server, in which case the request changes nothing.
  std::function<std::optional<HttpReply>(HttpRequest&)> intercept;
  // This hook may change the reply to a request that the server has carried out.
  std::function<void(HttpRequest&, HttpReply&)> edit_reply;

 private:
  HttpReply answer(HttpRequest request);
  HttpReply route(HttpRequest& request);
  HttpReply list(const std::string& prefix, bool is_deep) const;
  HttpReply get(HttpRequest& request, const std::string& key) const;
  HttpReply change(HttpRequest& request, const std::string& key, const std::optional<Object>& object);

  std::mutex mutex_;
  std::string log_;
  std::map<std::string, std::map<int, std::string>> parts_;  // by upload and number
  LoopbackServer server_{[this](const HttpRequest& request) { return answer(request); }};
};

HttpReply s3_refusal(int status, const std::string& code, const std::string& message = "");

}  // namespace strain::test
