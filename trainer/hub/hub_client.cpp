#include "trainer/hub/hub_client.h"

#include <unistd.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/hub/environment.h"
#include "trainer/hub/transfer.h"
#include "trainer/hub/url.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::hub {
namespace {

using namespace std::chrono_literals;
using std::chrono::seconds;

constexpr int kMaxRedirects = 10;

seconds limit_from(const char* name, seconds otherwise) {
  const std::string text = variable({name});
  if (text.empty()) return otherwise;
  const int64_t count = whole_number(text).value_or(0);
  if (count == 0) throw Error("{} is {}. Set it to a whole number of seconds.", name, in_quotes(text));
  return seconds(std::min<int64_t>(count, 3600));
}

std::string read_token() {
  std::string source = "HF_TOKEN";
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (token.empty()) {
    source = expand_tilde(variable({"HF_TOKEN_PATH"}));
    if (source.empty()) source = home_folder() / "token";
    // A site's shared HF_HOME may hold the token of whoever filled it.
    if (access(source.c_str(), R_OK) == 0) token = read_text(source, "the Hugging Face token");
  }
  if (valid_utf8_bytes(token) == token.size()) token = trimmed(token);
  if (!std::ranges::all_of(token, [](char byte) { return byte > ' ' && byte <= '~'; })) {
    throw Error("{}: the token has a space or a character that no token has. Copy it again.", source);
  }
  return token;
}

}  // namespace

HubClient::HubClient() : endpoint_(variable({"HF_ENDPOINT"})), token_(read_token()) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
  origin_ = origin_of(endpoint_);
  if (origin_.empty()) throw Error("HF_ENDPOINT is not a URL. Start it with https:// or http://.");
}

Response HubClient::ask(const char* method, const std::string& url, bool is_hurried) {
  const seconds limit = is_hurried ? 3s : 10s;
  for (int attempts = 1;; ++attempts) {
    Response response = follow({.method = method,
                                .url = url,
                                .connect_limit = limit,
                                .silence_limit = limit_from("HF_HUB_ETAG_TIMEOUT", limit)});
    if (is_hurried || !Retries().wait(response, attempts)) return response;
  }
}

Response HubClient::download(Request request) {
  request.silence_limit = limit_from("HF_HUB_DOWNLOAD_TIMEOUT", 30s);
  return follow(std::move(request));
}

Response HubClient::follow(Request request) {
  for (int redirects = 0;; ++redirects) {
    Request hop = request;
    if (has_token() && origin_of(hop.url) == origin_) hop.headers["Authorization"] = "Bearer " + token_;
    Response response = client_.send(hop);
    if (response.redirect.empty() || (request.method == "HEAD" && describes_file(response))) return response;
    if (redirects == kMaxRedirects) return {.failure = "too many redirects"};
    if (origin_of(response.redirect).empty()) return {.failure = "a redirect that is not to HTTP or HTTPS"};
    request.url = response.redirect;
  }
}

bool describes_file(const Response& response) {
  return response.failure.empty() && (response.status == 200 || (!response.redirect.empty() &&
                                                                 !response.header("x-linked-etag").empty()));
}

}  // namespace strain::hub
