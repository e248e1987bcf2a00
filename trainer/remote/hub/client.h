#pragma once

#include <string>

#include "trainer/remote/fetch.h"
#include "trainer/remote/transfer.h"

namespace strain::remote {

// Sends requests to the hub that HF_ENDPOINT names. It follows redirects, but sends the token only to the
// hub's own host. If the hub rejects the token and the request succeeds without it, the client stops sending
// it.
class HubClient {
 public:
  explicit HubClient(Notify notify);

  // Returns the hub's URL without a trailing slash.
  const std::string& endpoint() const { return endpoint_; }
  // Returns the hub's scheme and host, which messages use as its name.
  const std::string& origin() const { return origin_; }

  bool has_token() const { return !token_.empty(); }
  // Returns whether there is a token, or a password in HF_ENDPOINT.
  bool has_credentials() const;

  // Returns the rules for retries. They wait for a rate limit to end, and tell the user.
  Retries retries() const;

  // Sends a request that has a short response. It retries unless `fail_fast` is set.
  Response ask(const char* method, const std::string& url, bool fail_fast);

  // Sends one HEAD request without any credentials.
  Response ask_anonymously(const std::string& url);

  // Makes one attempt at a download, with the timeout for downloads.
  Response download(Request request);

 private:
  Response send(const Request& request);
  Response follow(Request request, bool with_token);

  Notify notify_;
  std::string endpoint_;
  std::string origin_;
  std::string token_;
  HttpClient client_;
};

// Returns the name of the variable that keeps huggingface_hub from sending the user's token, or null if none
// is set.
const char* token_withholding_variable();

// Returns whether the response to a HEAD gives the file's hash. The hub puts that in the redirect to the
// file.
bool describes_file(const Response& response);

}  // namespace strain::remote
