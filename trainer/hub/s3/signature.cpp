#include "trainer/hub/s3/signature.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <vector>

#include "trainer/hub/digest.h"
#include "trainer/hub/url.h"
#include "trainer/io/unicode.h"

namespace strain::hub {
namespace {

struct Address {
  std::string scheme;  // with its ://
  std::string host;    // with any port
  std::string path;    // escaped
};

Address address_of(const AwsSettings& settings, const std::string& bucket, const std::string& key) {
  const std::string endpoint = !settings.endpoint.empty()
                                   ? settings.endpoint
                                   : fmt::format("https://s3.{}.amazonaws.com{}", settings.region,
                                                 settings.region.starts_with("cn-") ? ".cn" : "");
  const std::string origin = origin_of(endpoint);
  const size_t host = origin.find("//") + 2;
  Address address{origin.substr(0, host), origin.substr(host), endpoint.substr(origin.size())};
  // Amazon's certificates cover one label before the region's host.
  const bool is_label =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  const std::string& style = settings.addressing_style;
  const bool is_virtual = style == "virtual" || (style != "path" && settings.endpoint.empty() && is_label);
  if (is_virtual) {
    address.host = bucket + '.' + address.host;
  } else {
    address.path += '/' + bucket;
  }
  if (is_virtual || !key.empty()) address.path += '/' + url_escaped(key, "/");
  return address;
}

std::string query_text(const Query& query) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : query) pairs.push_back(url_escaped(name) + '=' + url_escaped(value));
  return fmt::format("{}", fmt::join(pairs, "&"));
}

}  // namespace

void address_and_sign(Request& request, const AwsSettings& settings, const std::string& bucket,
                      const std::string& key, const Query& query, std::time_t now) {
  const Address address = address_of(settings, bucket, key);
  request.url = address.scheme + address.host + address.path + (query.empty() ? "" : "?") + query_text(query);
  const Credentials& keys = settings.credentials;
  if (keys.access_key.empty()) return;

  const std::string time = fmt::format("{:%Y%m%dT%H%M%SZ}", fmt::gmtime(now));
  const std::string body_hash = sha256(request.body);
  request.headers["Host"] = address.host;
  request.headers["X-Amz-Date"] = time;
  request.headers["X-Amz-Content-Sha256"] = body_hash;
  if (!keys.session_token.empty()) request.headers["X-Amz-Security-Token"] = keys.session_token;
  std::map<std::string, std::string> sorted;
  for (const auto& [name, value] : request.headers) sorted[ascii_lower_case(name)] = value;
  std::string lines;
  std::string names;
  for (const auto& [name, value] : sorted) {
    lines += fmt::format("{}:{}\n", name, value);
    names += names.empty() ? name : ';' + name;
  }
  const std::string canonical = fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, address.path,
                                            query_text(query), lines, names, body_hash);

  const std::vector<std::string> scope{time.substr(0, 8), settings.region, "s3", "aws4_request"};
  std::string signing_key = "AWS4" + keys.secret_key;
  for (const std::string& part : scope) signing_key = hmac_sha256(signing_key, part);
  const std::string summary =
      fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time, fmt::join(scope, "/"), sha256(canonical));
  request.headers["Authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}", keys.access_key,
                  fmt::join(scope, "/"), names, hexadecimal(hmac_sha256(signing_key, summary)));
}

}  // namespace strain::hub
