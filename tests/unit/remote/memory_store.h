#pragma once

#include <mutex>

#include "tests/unit/remote/fixtures.h"
#include "tests/unit/remote/loopback_server.h"

namespace strain::test {

// An S3 server in memory with the bucket "lab", for what a real one cannot be made to do. It checks no
// signature. Tests change its members only between calls, or in its hooks.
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

  // The requests since the last call, one a line: the method, the path and any range.
  std::string take_log();

  Objects objects;
  std::map<std::string, Object> unfinished_uploads;  // by id, with the mark that the object will have
  Conditions conditions = Conditions::kObeyed;       // on writes

  // May answer in the server's place, which then changes nothing.
  std::function<std::optional<HttpReply>(HttpRequest&)> intercept;
  // May change the answer to a request that the server has carried out.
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
