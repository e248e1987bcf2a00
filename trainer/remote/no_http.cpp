#include "trainer/remote/http.h"
#include "trainer/remote/url.h"

namespace strain::remote {

bool can_send() { return false; }

Response HttpClient::send(const Request& /*request*/) {
  return {.failure = "this strain was built without libcurl"};
}

// With no request to send, these only serve the message that says so.
std::string origin_of(const std::string& /*url*/) { return "the server"; }
std::string without_user(const std::string& url) { return url; }

}  // namespace strain::remote
