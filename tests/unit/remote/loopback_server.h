#pragma once

#include <functional>
#include <map>
#include <string>
#include <thread>

namespace strain::test {

struct HttpRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> headers;
  std::string body;
};

struct HttpReply {
  int status = 200;
  std::map<std::string, std::string> headers;
  std::string body;
  size_t sent_bytes = std::string::npos;  // the server hangs up after this much of the body
};

// An HTTP server on 127.0.0.1 that answers one request at a time, on a thread of its own.
class LoopbackServer {
 public:
  explicit LoopbackServer(std::function<HttpReply(const HttpRequest&)> answer);
  ~LoopbackServer();
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;

  const std::string& url() const { return url_; }

 private:
  void serve(int connection) const;

  std::function<HttpReply(const HttpRequest&)> answer_;
  int listener_;
  std::string url_;
  std::thread thread_;
};

}  // namespace strain::test
