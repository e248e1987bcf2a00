#include "trainer/remote/hub/client.h"

#include <unistd.h>

#include <algorithm>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/environment.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

using namespace std::chrono_literals;
using std::chrono::seconds;

constexpr int kMaxRedirects = 10;

seconds timeout_from(const char* name, seconds otherwise) {
  const std::string text = environment_variable(name);
  if (text.empty()) return otherwise;
  const int64_t count = whole_number(text).value_or(0);
  if (count == 0) throw Error("{} is {}. Set it to a whole number of seconds.", name, in_quotes(text));
  return seconds(std::min<int64_t>(count, 3600));
}

Request short_request(const char* method, const std::string& url, seconds limit) {
  return {.method = method,
          .url = url,
          .connect_timeout = limit,
          .idle_timeout = timeout_from("HF_HUB_ETAG_TIMEOUT", limit)};
}

std::string without_space(const std::string& token) {
  return valid_utf8_bytes(token) == token.size() ? std::string(trimmed(token)) : token;
}

std::string read_token() {
  if (token_withholding_variable() != nullptr) return "";
  std::string source = "HF_TOKEN";
  std::string token = without_space(environment_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  if (token.empty()) {
    source = path_in_hf_home({"HF_TOKEN_PATH"}, "token");
    // A site's shared HF_HOME may hold the token of whoever filled it.
    if (access(source.c_str(), R_OK) == 0) token = without_space(read_text(source, "the Hugging Face token"));
  }
  if (!std::ranges::all_of(token, [](char byte) { return byte > ' ' && byte <= '~'; })) {
    throw Error("{}: the token has a space or an invalid character. Copy it again.", source);
  }
  return token;
}

}  // namespace

HubClient::HubClient(Notify notify)
    : notify_(std::move(notify)), endpoint_(environment_variable("HF_ENDPOINT")), token_(read_token()) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
  origin_ = origin_of(endpoint_);
  if (origin_.empty()) throw Error("HF_ENDPOINT is not a URL. Start it with https:// or http://.");
}

bool HubClient::has_credentials() const { return has_token() || endpoint_.find('@') != std::string::npos; }

// huggingface_hub also tries six times. The hub's rate limit resets every five minutes, so the cap of an hour
// never shortens a real wait.
Retries HubClient::retries() const {
  const auto announce = [this](const Response& response, std::chrono::milliseconds pause) {
    if (response.status != 429 && pause < 5s) return;
    notify_(fmt::format("{} {}; waiting {} s before trying again", origin_,
                        response.status == 429 ? "is limiting the rate of requests" : "is busy", pause / 1s));
  };
  return {.max_attempts = 6, .longest_pause = 1h, .before_pause = announce};
}

Response HubClient::ask(const char* method, const std::string& url, bool fail_fast) {
  for (int attempts = 1;; ++attempts) {
    Response response = send(short_request(method, url, fail_fast ? 3s : 10s));
    if (fail_fast || !retries().wait(response, attempts)) return response;
  }
}

Response HubClient::ask_anonymously(const std::string& url) {
  return follow(short_request("HEAD", without_user(url), 10s), /*with_token=*/false);
}

Response HubClient::download(Request request) {
  request.idle_timeout = timeout_from("HF_HUB_DOWNLOAD_TIMEOUT", 30s);
  return send(request);
}

// The hub answers 401 to an expired token even for a public file, so such a request is repeated without the
// token.
Response HubClient::send(const Request& request) {
  Response response = follow(request, has_token());
  if (response.status != 401 || !has_token()) return response;
  Response without_token = follow(request, /*with_token=*/false);
  if (is_transient_failure(without_token)) return without_token;
  const std::string code = without_token.header("x-error-code");
  if (without_token.status >= 400 && code != "EntryNotFound" && code != "RevisionNotFound") return response;
  token_.clear();
  notify_(fmt::format("{} rejects your token, which may have expired; going on without it", origin_));
  return without_token;
}

// Follows redirects. Once one has left the hub, the token is no longer sent, even if another leads back.
Response HubClient::follow(Request request, bool with_token) {
  for (int redirects = 0;; ++redirects) {
    Request hop = request;
    with_token = with_token && origin_of(hop.url) == origin_;
    if (with_token) hop.headers["Authorization"] = "Bearer " + token_;
    Response response = client_.send(hop);
    if (response.redirect.empty() || (request.method == "HEAD" && describes_file(response))) return response;
    if (redirects == kMaxRedirects) return {.failure = "too many redirects"};
    if (origin_of(response.redirect).empty()) return {.failure = "a redirect that is not to HTTP or HTTPS"};
    request.url = response.redirect;
  }
}

// With HF_OIDC_RESOURCE, huggingface_hub sends a token from OpenID Connect instead of the user's. strain
// cannot get that one.
const char* token_withholding_variable() {
  if (is_variable_true("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return "HF_HUB_DISABLE_IMPLICIT_TOKEN";
  return environment_variable("HF_OIDC_RESOURCE").empty() ? nullptr : "HF_OIDC_RESOURCE";
}

bool describes_file(const Response& response) {
  return response.failure.empty() && (response.status == 200 || (!response.redirect.empty() &&
                                                                 !response.header("x-linked-etag").empty()));
}

}  // namespace strain::remote
