// A small HTTP client over libcurl, for both the hub and S3.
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
  std::string body;                            // the part of the body that on_body did not receive
  std::string redirect;                        // the absolute URL of a redirect, or ""
  std::string failure;                         // why the transfer did not finish, or ""
  bool was_reached = false;                    // whether a connection to the server was made

  bool succeeded() const { return failure.empty() && status / 100 == 2; }

  // Returns "" if there is no such header.
  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

// The keys with which libcurl signs a request to S3, using AWS Signature Version 4.
struct Signer {
  std::string region;
  std::string access_key;  // empty for an unsigned request
  std::string secret_key;
};

struct Request {
  std::string method = "GET";
  std::string url;
  std::map<std::string, std::string> headers;
  std::string_view body;  // of a PUT or POST
  std::string ca_bundle;  // a file of CA certificates that replaces the default ones
  Signer signer;
  std::chrono::seconds connect_timeout{10};
  std::chrono::seconds idle_timeout{30};

  // If it is set, this receives the body of a 200 or 206 response in pieces, and returns whether to continue.
  // send() rethrows any exception from it.
  std::function<bool(const Response&, std::string_view)> on_body;
};

// Returns false in a build without libcurl, where every request fails.
bool can_send();

// Sends one request at a time, and keeps connections open between them. It does not follow redirects.
class HttpClient {
 public:
  Response send(const Request& request);

 private:
  std::shared_ptr<void> curl_;
};

}  // namespace strain::remote
