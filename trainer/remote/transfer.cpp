#include "trainer/remote/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <regex>
#include <thread>

#include "trainer/remote/environment.h"

namespace strain::remote {
namespace {

// Returns the seconds until the hub's rate limit resets. The header RateLimit: "api";r=0;t=55 means that no
// requests remain, and that the next window starts in 55 seconds.
std::optional<int64_t> rate_limit_seconds(const Response& response) {
  if (response.status != 429) return std::nullopt;
  const std::string header = response.header("ratelimit").substr(0, 1000);
  std::smatch match;
  if (!std::regex_search(header, match, std::regex(R"("\w+"\s*;\s*r\s*=\s*(\d+)\s*;\s*t\s*=\s*(\d+))")) ||
      whole_number(match.str(1)) != 0) {
    return std::nullopt;
  }
  return whole_number(match.str(2));
}

}  // namespace

bool is_transient_failure(const Response& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 ||
         (response.status >= 500 && response.status != 501);
}

std::optional<std::chrono::milliseconds> Retries::pause(const Response& response, int attempts) const {
  if (attempts >= max_attempts || !is_transient_failure(response) ||
      !(response.was_reached || retry_unreachable)) {
    return std::nullopt;
  }
  // The hub rounds the seconds down, so one more ensures that the window has ended.
  if (const std::optional<int64_t> left = rate_limit_seconds(response))
    return std::chrono::seconds(std::min<int64_t>(*left, longest_pause.count()) + 1);
  if (const std::optional<int64_t> asked = whole_number(response.header("retry-after")))
    return std::chrono::seconds(std::min<int64_t>(*asked, longest_pause.count()));
  if (response.status == 429) return std::chrono::seconds(1 << std::min(attempts - 1, 3));
  return std::chrono::milliseconds(125 << std::min(attempts, 7));
}

bool Retries::wait(const Response& response, int attempts) const {
  const std::optional<std::chrono::milliseconds> length = pause(response, attempts);
  if (!length) return false;
  if (before_pause) before_pause(response, *length);
  std::this_thread::sleep_for(*length);
  return true;
}

Response receive(const std::function<Response(Request)>& send, std::optional<int64_t> size_bytes,
                 const Retries& retries, const Sink& sink) {
  constexpr const char* kWrongSize = "it has the wrong size";
  int64_t saved = 0;
  for (int attempts = 1;; ++attempts) {
    const int64_t saved_before = saved;
    int64_t received = 0;
    Request request;
    if (saved > 0) request.headers["Range"] = fmt::format("bytes={}-", saved);
    request.on_body = [&](const Response& response, std::string_view bytes) {
      // A server that does not support ranges starts again from the beginning, so the repeated bytes are
      // dropped.
      const int64_t repeated = response.status == 206 ? 0 : std::max<int64_t>(saved_before - received, 0);
      received += std::ssize(bytes);
      bytes.remove_prefix(std::min(repeated, std::ssize(bytes)));
      saved += std::ssize(bytes);
      if (saved > size_bytes.value_or(saved)) return false;
      sink(bytes);
      return true;
    };
    Response response = send(std::move(request));
    const int64_t expected = size_bytes.value_or(saved);
    if (saved > expected || (response.succeeded() && saved < expected)) return {.failure = kWrongSize};
    if (saved > saved_before) attempts = 1;
    if (response.succeeded() || !retries.wait(response, attempts)) return response;
  }
}

}  // namespace strain::remote
