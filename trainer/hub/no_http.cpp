#include "trainer/hub/http.h"

namespace strain::hub {

bool can_send() { return false; }

Response HttpClient::send(const Request& /*request*/) {
  return {.failure = "this strain was built without libcurl"};
}

}  // namespace strain::hub
