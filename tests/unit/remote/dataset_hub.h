#pragma once

#include <mutex>

#include "tests/unit/remote/fixtures.h"
#include "tests/unit/remote/loopback_server.h"

namespace strain::test {

// Imitates huggingface.co for the data set "acme/news", which was formerly called "news". Its files are laid
// out like those of cnn_dailymail, and are listed four to a page. Tests may change its members only between
// fetches.
class DatasetHub : public PrivateCache {
 public:
  // Each data file holds its own path.
  explicit DatasetHub(const std::string& extension = "parquet");

  // Returns the requests since the last call, one on each line, as the method, the path and any token.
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
