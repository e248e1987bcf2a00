// Trying again, for the hub and for S3.
#pragma once

#include <functional>
#include <optional>

#include "trainer/hub/http.h"
#include "trainer/io/output_file.h"

namespace strain::hub {

// Whether the server was away, too busy or cut off, as opposed to having refused.
bool may_pass(const Response& response);

struct Retries {
  int most_attempts = 5;
  bool when_unreached = false;  // to reach no host at all is the normal state of many compute nodes

  // Sleeps, and returns true, if the request is worth another attempt.
  bool wait(const Response& response, int attempts) const;
};

// Fills `output` from a GET, going on from where a broken connection left off. `send` completes the request
// and makes one attempt. Returns the last answer, which is a failure if the size is wrong.
Response receive(const std::function<Response(Request)>& send, std::optional<int64_t> size_bytes,
                 const Retries& retries, OutputFile& output);

}  // namespace strain::hub
