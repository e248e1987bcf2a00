#include "trainer/remote/s3/address.h"

#include "runtime/error.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

std::string url_of_key(const AwsSettings& settings, const std::string& bucket, const std::string& key) {
  // libcurl would resolve . and .., and so ask for another object. Its newer releases refuse to sign a
  // request whose path they are told to leave as it is.
  if (const std::string padded = '/' + key + '/';
      padded.find("/./") != std::string::npos || padded.find("/../") != std::string::npos) {
    throw Error("s3://{}/{}: the key has . or .. as a name in it. Write it without them.", bucket, key);
  }
  std::string url = !settings.endpoint.empty() ? settings.endpoint
                                               : fmt::format("https://s3.{}.amazonaws.com{}", settings.region,
                                                             settings.region.starts_with("cn-") ? ".cn" : "");
  // Amazon's certificates cover only one label before the region's host, so a bucket with a dot goes into the
  // path.
  const bool is_label =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  const std::string& style = settings.addressing_style;
  const bool is_virtual = style == "virtual" || (style != "path" && settings.endpoint.empty() && is_label);
  if (is_virtual) {
    url.insert(url.find("//") + 2, bucket + '.');
  } else {
    url += '/' + bucket;
  }
  if (is_virtual || !key.empty()) url += '/' + url_escaped(key, "/");
  return url;
}

}  // namespace

// libcurl 7.88 signs the path and the query exactly as given, so they must already be in S3's canonical form:
// escaped, sorted by name, and with an = after every name.
void address_request(Request& request, const AwsSettings& settings, const std::string& bucket,
                     const std::string& key, const Query& query) {
  request.url = url_of_key(settings, bucket, key);
  char separator = '?';
  for (const auto& [name, value] : query) {
    request.url += fmt::format("{}{}={}", separator, url_escaped(name), url_escaped(value));
    separator = '&';
  }
  const Credentials& keys = settings.credentials;
  if (keys.access_key.empty()) return;
  request.signer = {settings.region, keys.access_key, keys.secret_key};
  request.headers["X-Amz-Content-Sha256"] = sha256(request.body);
  if (!keys.session_token.empty()) request.headers["X-Amz-Security-Token"] = keys.session_token;
}

}  // namespace strain::remote
