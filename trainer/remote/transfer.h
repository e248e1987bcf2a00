// Trying again, for the hub and for S3.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "trainer/remote/http.h"

namespace strain::remote {

// Whether the server was away, too busy or cut off, as opposed to having refused.
bool is_transient_failure(const Response& response);

struct Retries {
  int max_attempts = 5;
  bool retry_unreachable = false;  // to reach no host at all is the normal state of many compute nodes
  std::chrono::seconds longest_pause{60};
  std::function<void(const Response&, std::chrono::milliseconds)> before_pause;

  // How long to pause before another attempt, or nothing if the request is not worth one.
  std::optional<std::chrono::milliseconds> pause(const Response& response, int attempts) const;

  // Makes that pause, and returns whether there was one.
  bool wait(const Response& response, int attempts) const;
};

// Takes the contents of a file, piece by piece.
using Sink = std::function<void(std::string_view)>;

// Feeds `sink` from a GET, going on from where a broken connection left off. `send` completes the request and
// makes one attempt. Returns the last answer, which is a failure if the size is wrong.
Response receive(const std::function<Response(Request)>& send, std::optional<int64_t> size_bytes,
                 const Retries& retries, const Sink& sink);

}  // namespace strain::remote
