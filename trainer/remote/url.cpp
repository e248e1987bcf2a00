#include "trainer/remote/url.h"

#include <curl/curl.h>

#include <memory>

#include "trainer/io/unicode.h"

namespace strain::remote {
namespace {

// Wraps libcurl's URL parser. If the URL is invalid, all of its parts are empty.
class ParsedUrl {
 public:
  explicit ParsedUrl(const std::string& url) {
    if (curl_url_set(parts_.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) parts_.reset();
  }

  std::string get(CURLUPart part) const {
    char* text = nullptr;
    if (curl_url_get(parts_.get(), part, &text, CURLU_NO_DEFAULT_PORT) != CURLUE_OK) return "";
    const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
    return text;
  }

  void erase(CURLUPart part) { curl_url_set(parts_.get(), part, nullptr, 0); }

 private:
  std::unique_ptr<CURLU, void (*)(CURLU*)> parts_{curl_url(), curl_url_cleanup};
};

}  // namespace

std::string origin_of(const std::string& url) {
  const ParsedUrl parsed(url);
  const std::string scheme = parsed.get(CURLUPART_SCHEME);
  if (scheme != "http" && scheme != "https") return "";
  const std::string port = parsed.get(CURLUPART_PORT);
  return scheme + "://" + ascii_lower_case(parsed.get(CURLUPART_HOST)) + (port.empty() ? "" : ':' + port);
}

std::string without_user(const std::string& url) {
  ParsedUrl parsed(url);
  parsed.erase(CURLUPART_USER);
  parsed.erase(CURLUPART_PASSWORD);
  return parsed.get(CURLUPART_URL);
}

}  // namespace strain::remote
