#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

namespace strain::remote {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string body;                            // what the request's on_body did not receive
  std::string redirect;                        // as a whole URL
  std::string failure;                         // why the exchange did not finish, or ""
  bool was_reached = false;                    // the server took the request

  bool succeeded() const { return failure.empty() && status / 100 == 2; }

  // "" where there is none.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// Who signs a request to S3, with AWS Signature Version 4.
struct Signer {
  std::string region;
  std::string access_key;  // empty: the request goes unsigned
  std::string secret_key;
};

struct Request {
  std::string method = "GET";
  std::string url;
  std::map<std::string, std::string> headers;
  std::string_view body;  // of a PUT or POST
  std::string ca_bundle;  // a file of certificates, in place of the usual ones
  Signer signer;
  std::chrono::seconds connect_timeout{10};
  std::chrono::seconds idle_timeout{30};

  // Receives the body of a 200 or 206 answer, in pieces, and returns whether to go on. What it throws passes
  // through.
  std::function<bool(const Response&, std::string_view)> on_body;
};

// False in a build without libcurl, where every request fails.
bool can_send();

// One exchange at a time, over connections that are kept open. It does not follow redirects.
class HttpClient {
 public:
  Response send(const Request& request);

 private:
  std::shared_ptr<void> curl_;
};

}  // namespace strain::remote
