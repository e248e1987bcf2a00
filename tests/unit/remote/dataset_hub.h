#pragma once

#include <mutex>

#include "tests/unit/remote/fixtures.h"
#include "tests/unit/remote/loopback_server.h"

namespace strain::test {

// Answers as huggingface.co does for "acme/news", whose former name is "news". Its files are laid out like
// those of cnn_dailymail, and listed four to a page. Tests change its members only between fetches.
class DatasetHub : public PrivateCache {
 public:
  // Each data file holds its own path.
  explicit DatasetHub(const std::string& extension = "parquet");

  // The requests since the last call, one a line: the method, the path and any token.
  std::string take_log();

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;
  std::function<void(const HttpRequest&, HttpReply&)> edit_reply;

 private:
  HttpReply answer(HttpRequest request);
  HttpReply route(const std::string& path) const;
  HttpReply tree_page(size_t first) const;

  std::mutex mutex_;
  std::string log_;
  LoopbackServer server_{[this](const HttpRequest& request) { return answer(request); }};
};

}  // namespace strain::test
