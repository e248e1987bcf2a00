#pragma once

#include <string>

#include "trainer/remote/fetch.h"
#include "trainer/remote/transfer.h"

namespace strain::remote {

// Requests to the hub that HF_ENDPOINT names. They follow redirects, and the token goes to that host alone. A
// token that the hub rejects is dropped if the request succeeds without it.
class HubClient {
 public:
  explicit HubClient(Say say);

  // Without a closing slash.
  const std::string& endpoint() const { return endpoint_; }
  // What messages call the hub.
  const std::string& origin() const { return origin_; }

  bool has_token() const { return !token_.empty(); }
  // A token, or a password in HF_ENDPOINT.
  bool has_credentials() const;

  // They wait out a rate limit, and say so.
  Retries retries() const;

  // For a short answer. It is retried, unless the caller `fail_fast`.
  Response ask(const char* method, const std::string& url, bool fail_fast);

  // One HEAD, as anyone could send it.
  Response ask_anonymously(const std::string& url);

  // One attempt at a file, within the limits for a download.
  Response download(Request request);

 private:
  Response send(const Request& request);
  Response follow(Request request, bool with_token);

  Say say_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  HttpClient client_;
};

// The variable under which huggingface_hub would not send the user's token, or null.
const char* token_withholding_variable();

// Whether the answer to a HEAD gives the file's hash. The hub does so in the redirect that leads to a file.
bool describes_file(const Response& response);

}  // namespace strain::remote
