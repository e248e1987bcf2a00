#include "trainer/remote/http.h"
#include "trainer/remote/url.h"

namespace strain::remote {

bool can_send() { return false; }

Response HttpClient::send(const Request& /*request*/) {
  return {.failure = "this strain was built without libcurl"};
}

// No request can be sent, so these two only have to supply text for the error message.
std::string origin_of(const std::string& /*url*/) { return "the server"; }
std::string without_user(const std::string& url) { return url; }

}  // namespace strain::remote
