#include "trainer/hub/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <thread>

#include "trainer/hub/environment.h"

namespace strain::hub {

bool may_pass(const Response& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 ||
         (response.status >= 500 && response.status != 501);
}

bool Retries::wait(const Response& response, int attempts) const {
  if (attempts >= most_attempts || !may_pass(response) || !(response.was_reached || when_unreached)) {
    return false;
  }
  const std::optional<int64_t> asked = whole_number(response.header("retry-after"));
  std::this_thread::sleep_for(
      std::chrono::milliseconds(asked ? std::min<int64_t>(*asked, 60) * 1000 : 125 << std::min(attempts, 7)));
  return true;
}

Response receive(const std::function<Response(Request)>& send, std::optional<int64_t> size_bytes,
                 const Retries& retries, OutputFile& output) {
  constexpr const char* kWrongSize = "it has the wrong size";
  int64_t saved = 0;
  for (int attempts = 1;; ++attempts) {
    const int64_t saved_before = saved;
    int64_t received = 0;
    Request request;
    if (saved > 0) request.headers["Range"] = fmt::format("bytes={}-", saved);
    request.on_body = [&](const Response& response, std::string_view bytes) {
      // A server that knows no ranges starts over.
      const int64_t repeated = response.status == 206 ? 0 : std::max<int64_t>(saved_before - received, 0);
      received += std::ssize(bytes);
      bytes.remove_prefix(std::min(repeated, std::ssize(bytes)));
      saved += std::ssize(bytes);
      if (saved > size_bytes.value_or(saved)) return false;
      output.append(std::as_bytes(std::span(bytes)));
      return true;
    };
    Response response = send(std::move(request));
    const int64_t expected = size_bytes.value_or(saved);
    if (saved > expected || (response.succeeded() && saved < expected)) return {.failure = kWrongSize};
    if (saved > saved_before) attempts = 1;
    if (response.succeeded() || !retries.wait(response, attempts)) return response;
  }
}

}  // namespace strain::hub
