// Retries and resumable downloads, which the hub and S3 share.
#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "trainer/remote/http.h"

namespace strain::remote {

// Returns whether the server was unreachable or busy, or the connection broke. A refusal is not transient.
bool is_transient_failure(const Response& response);

struct Retries {
  int max_attempts = 5;
  bool retry_unreachable = false;  // off by default, since many compute nodes have no network access
  std::chrono::seconds longest_pause{60};
  std::function<void(const Response&, std::chrono::milliseconds)> before_pause;

  // Returns how long to pause before the next attempt, or nothing if the request should not be retried.
  std::optional<std::chrono::milliseconds> pause(const Response& response, int attempts) const;

  // Sleeps for that pause, and returns whether to try again.
  bool wait(const Response& response, int attempts) const;
};

// Receives the contents of a file, piece by piece.
using Sink = std::function<void(std::string_view)>;

// Downloads a file into `sink`, and resumes where a broken connection stopped. `send` must fill in the rest
// of the request and make one attempt. Returns the last response, which is a failure if the size is wrong.
Response receive(const std::function<Response(Request)>& send, std::optional<int64_t> size_bytes,
                 const Retries& retries, const Sink& sink);

}  // namespace strain::remote
