#include "trainer/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <exception>

#include "runtime/error.h"
#include "trainer/hub/cache.h"

namespace strain::hub {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char byte) { return std::tolower(byte); });
  return lower;
}

struct Exchange {
  CURL* curl;
  const Request& request;
  Response response;
  std::exception_ptr thrown;

  void take_header(std::string_view line) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (line.starts_with("HTTP/")) response.headers.clear();  // those of a proxy
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return;
    std::string value(line.substr(colon + 1));
    value.erase(0, value.find_first_not_of(" \t"));
    value.erase(value.find_last_not_of(" \t\r\n") + 1);
    response.headers[lower_case(line.substr(0, colon))] = value;
  }

  void take_body(std::string_view bytes) {
    if (response.status == 200 || response.status == 206) request.on_body(response, bytes);
  }
};

template <void (Exchange::*Take)(std::string_view)>
size_t callback(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  try {
    (exchange.*Take)({bytes, count});
    return count;
  } catch (...) {
    exchange.thrown = std::current_exception();
    return 0;
  }
}

// libcurl itself reads none of these.
void trust_site_authorities(CURL* curl) {
  const std::string file = variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  const std::string folder = variable({"SSL_CERT_DIR"});
  if (!file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

}  // namespace

std::string Response::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

HttpClient::HttpClient() : curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!curl_) throw Error("libcurl could not start. Set HF_HUB_OFFLINE=1 to read only the cache.");
}

Response HttpClient::send(const Request& request) {
  CURL* curl = curl_.get();
  Exchange exchange{curl, request};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_slist* list = nullptr;
  for (const std::string& header : request.headers) list = curl_slist_append(list, header.c_str());
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(list, curl_slist_free_all);

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "strain");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.connect_limit.count()));
  if (request.on_body) {
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.silence_limit.count()));
  } else {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(request.silence_limit.count()));
  }
#if CURL_AT_LEAST_VERSION(7, 87, 0)
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // or it outwaits a name server that never answers
#endif
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &callback<&Exchange::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &callback<&Exchange::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  trust_site_authorities(curl);
  const CURLcode code = curl_easy_perform(curl);

  const char* redirect = nullptr;
  curl_off_t ready_us = 0;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  curl_easy_getinfo(curl, CURLINFO_PRETRANSFER_TIME_T, &ready_us);
  Response& response = exchange.response;
  response.was_reached = ready_us > 0;
  if (redirect != nullptr) response.redirect = redirect;
  if (code != CURLE_OK) response.failure = detail.front() != '\0' ? detail.data() : curl_easy_strerror(code);
  curl_easy_reset(curl);
  if (exchange.thrown) std::rethrow_exception(exchange.thrown);
  return response;
}

std::string origin_of(std::string_view url) {
  const std::string lower = lower_case(url);
  if (!lower.starts_with("http://") && !lower.starts_with("https://")) return "";
  const size_t start = lower.find("//") + 2;
  const std::string authority = lower.substr(start, lower.find_first_of("/?#", start) - start);
  return lower.substr(0, start) + authority.substr(authority.rfind('@') + 1);
}

std::string url_escaped(std::string_view text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace strain::hub
