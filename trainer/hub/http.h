#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace strain::hub {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // names in lower case
  std::string redirect;                        // as a whole URL
  std::string failure;                         // why the exchange did not finish, or ""
  bool was_reached = false;                    // the server took the request

  // "" where there is none.
  std::string header(const std::string& name) const;
};

struct Request {
  std::string url;
  std::vector<std::string> headers;
  std::chrono::seconds connect_limit;
  std::chrono::seconds silence_limit;

  // Receives the body of a 200 or 206 answer, in pieces; what it throws passes through. Without it the
  // request is a HEAD.
  std::function<void(const Response&, std::string_view)> on_body;
};

// One exchange at a time, over connections that are kept open. It does not follow redirects.
class HttpClient {
 public:
  HttpClient();

  Response send(const Request& request);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// "https://host:port" as the URL spells it, without any user or password; "" unless it is HTTP or HTTPS.
std::string origin_of(std::string_view url);

// One segment of a URL's path.
std::string url_escaped(std::string_view text);

}  // namespace strain::hub
