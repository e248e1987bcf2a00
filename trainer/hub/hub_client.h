#pragma once

#include <string>

#include "trainer/hub/http.h"

namespace strain::hub {

// Requests to the hub that HF_ENDPOINT names. They follow redirects, and the token goes to that host alone.
class HubClient {
 public:
  HubClient();

  // Without a closing slash.
  const std::string& endpoint() const { return endpoint_; }
  // What messages call the hub.
  const std::string& origin() const { return origin_; }
  bool has_token() const { return !token_.empty(); }

  // For a short answer. It is retried, unless the caller `is_hurried`.
  Response ask(const char* method, const std::string& url, bool is_hurried);

  // One attempt at a file, within the limits for a download.
  Response download(Request request);

 private:
  Response follow(Request request);

  std::string endpoint_;
  std::string origin_;
  std::string token_;
  HttpClient client_;
};

// Whether the answer to a HEAD gives the file's hash. The hub does so in the redirect that leads to a file.
bool describes_file(const Response& response);

}  // namespace strain::hub
