#include "trainer/remote/http.h"

#include <curl/curl.h>

#include <array>
#include <exception>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain::remote {
namespace {

constexpr size_t kMaxKeptBytes = 64 << 20;

// The state of one request, which libcurl's callbacks fill in.
struct Exchange {
  CURL* curl;
  const Request& request;
  Response response;
  std::exception_ptr thrown;

  bool take_header(std::string_view line) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (line.starts_with("HTTP/")) response.headers.clear();  // any earlier headers were a proxy's
    const size_t colon = line.find(':');
    if (colon == std::string_view::npos) return true;
    std::string value(line.substr(colon + 1));
    value.erase(0, value.find_first_not_of(" \t"));
    value.erase(value.find_last_not_of(" \t\r\n") + 1);
    response.headers[ascii_lower_case(line.substr(0, colon))] = value;
    return true;
  }

  bool take_body(std::string_view bytes) {
    if (request.on_body && (response.status == 200 || response.status == 206)) {
      return request.on_body(response, bytes);
    }
    response.body += bytes;
    return response.body.size() <= kMaxKeptBytes;
  }
};

template <bool (Exchange::*Take)(std::string_view)>
size_t callback(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  try {
    return (exchange.*Take)({bytes, count}) ? count : 0;
  } catch (...) {
    exchange.thrown = std::current_exception();
    return 0;
  }
}

// libcurl does not read these variables by itself.
void set_ca_bundle(CURL* curl, const std::string& chosen) {
  const std::string file =
      !chosen.empty() ? chosen
                      : environment_variable({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"});
  const std::string folder = environment_variable("SSL_CERT_DIR");
  if (!file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, file.c_str());
  if (!folder.empty()) curl_easy_setopt(curl, CURLOPT_CAPATH, folder.c_str());
}

void set_method(CURL* curl, const Request& request) {
  if (request.method == "HEAD") {
    curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(request.idle_timeout.count()));
    return;
  }
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(request.idle_timeout.count()));
  if (request.method != "PUT" && request.method != "POST") return;
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 19);
}

void set_signer(CURL* curl, const Signer& signer) {
  if (signer.access_key.empty()) return;
  curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", signer.region).c_str());
  curl_easy_setopt(curl, CURLOPT_USERNAME, signer.access_key.c_str());
  curl_easy_setopt(curl, CURLOPT_PASSWORD, signer.secret_key.c_str());
}

std::shared_ptr<void> open_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) throw Error("libcurl could not start. Set HF_HUB_OFFLINE=1 to read only the cache.");
  return {curl, curl_easy_cleanup};
}

}  // namespace

bool can_send() { return true; }

Response HttpClient::send(const Request& request) {
  if (!curl_) curl_ = open_handle();
  CURL* curl = curl_.get();
  Exchange exchange{curl, request};
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_slist* list = nullptr;
  for (const auto& [name, value] : request.headers) {
    list = curl_slist_append(list, fmt::format("{}: {}", name, value).c_str());
  }
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(list, curl_slist_free_all);

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "strain");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(request.connect_timeout.count()));
  set_method(curl, request);
  set_signer(curl, request.signer);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // do not wait for a name server that never answers
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, detail.data());
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &callback<&Exchange::take_header>);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &callback<&Exchange::take_body>);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  set_ca_bundle(curl, request.ca_bundle);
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
  return std::move(response);
}

}  // namespace strain::remote
