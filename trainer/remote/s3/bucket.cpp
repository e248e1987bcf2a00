#include "trainer/remote/s3/bucket.h"

#include <pugixml.hpp>
#include <set>

#include "trainer/io/file.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/environment.h"
#include "trainer/remote/source.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

using namespace std::chrono_literals;

pugi::xml_node root_of(const Response& response, pugi::xml_document& document) {
  const bool is_xml = document.load_buffer(response.body.data(), response.body.size());
  return is_xml ? document.document_element() : pugi::xml_node();
}

// Returns the ETag without its quotes or anything else that could not be sent back in a header.
std::string plain_tag(std::string tag) {
  if (tag.starts_with("W/")) tag.erase(0, 2);
  std::erase_if(tag, [](char byte) { return byte == '"' || byte <= ' '; });
  return tag;
}

// A server's error message may echo the keys that it was sent.
std::string without_secrets(std::string text, const Credentials& keys) {
  for (const std::string& secret : {keys.session_token, keys.secret_key, keys.access_key}) {
    for (size_t at = 0; !secret.empty() && (at = text.find(secret, at)) != std::string::npos; at += 3) {
      text.replace(at, secret.size(), "***");
    }
  }
  return text;
}

std::string remedy_for(const Response& response, const std::string& code, const Credentials& keys) {
  if (code == "NoSuchBucket") return "Check the bucket's name, and AWS_ENDPOINT_URL.";
  if (code == "RequestTimeTooSkewed") return "Ask an administrator to correct this node's clock.";
  if (code == "ExpiredToken") return fmt::format("Renew the keys in {}.", keys.origin);
  if (response.status == 409) return "Another program is writing there; try again.";
  if (response.status == 404) return "Check the name.";
  if (response.status != 401 && response.status != 403) return "Check AWS_ENDPOINT_URL and AWS_REGION.";
  if (keys.access_key.empty()) {
    return "No keys were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.";
  }
  return fmt::format("Check the keys in {}, and what they may do in this bucket.", keys.origin);
}

}  // namespace

S3Url S3Url::parse(const std::string& url) {
  constexpr size_t kScheme = 5;
  const size_t slash = std::min(url.find('/', kScheme), url.size());
  S3Url parts{url.substr(kScheme, slash - kScheme), url.substr(std::min(slash + 1, url.size()))};
  if (parts.bucket.empty() || parts.bucket.starts_with('.') || url_escaped(parts.bucket) != parts.bucket) {
    // The part before an @ may be a secret.
    const bool has_keys = url.find('@') != std::string::npos;
    throw Error(
        "{}: it names no bucket. Write s3://BUCKET/KEY, with keys and endpoint in the AWS_ variables.",
        has_keys ? "the s3:// URL" : url);
  }
  return parts;
}

Bucket::Bucket(std::string name, AwsSettings settings, RetryPolicy retry_policy)
    : name_(std::move(name)), settings_(std::move(settings)), retry_policy_(retry_policy) {}

Response Bucket::attempt(const S3Request& call) {
  Request request{.method = call.method, .headers = call.headers, .body = call.body};
  if (request.method == "PUT" || request.method == "POST") {
    request.headers["Content-Type"] = call.query.contains("uploadId") && request.method == "POST"
                                          ? "application/xml"
                                          : "application/octet-stream";
    request.idle_timeout = 300s;  // a server may be silent while it joins the parts of a large file
  }
  for (int attempts = 1;; ++attempts) {
    Response response = send(call, request);
    if (!retries().wait(response, attempts)) return response;
  }
}

Response Bucket::require(const S3Request& call, const char* action) {
  Response response = attempt(call);
  if (!response.succeeded()) refuse(response, call.key, action);
  return response;
}

std::optional<ListedFile> Bucket::describe(const std::string& key) {
  const Response response = attempt({.method = "HEAD", .key = key});
  if (is_transient_failure(response)) refuse(response, key, "read");
  const std::optional<int64_t> size_bytes = whole_number(response.header("content-length"));
  // Some servers describe a folder as if it were an empty object.
  const bool is_folder = response.header("content-type").find("directory") != std::string::npos;
  if (!response.succeeded() || !size_bytes || is_folder) return std::nullopt;
  return ListedFile{*size_bytes, etag_of(response)};
}

Listing Bucket::list(const std::string& prefix, bool is_deep) {
  Listing listing;
  S3Request call{.query = {{"list-type", "2"}, {"max-keys", "1000"}, {"prefix", prefix}}};
  if (!is_deep) call.query["delimiter"] = "/";
  for (std::set<std::string> tokens;;) {
    const Response response = attempt(call);
    if (!response.succeeded()) refuse(response, prefix, "list");
    pugi::xml_document document;
    const pugi::xml_node page = root_of(response, document);
    for (const pugi::xml_node object : page.children("Contents")) {
      const std::string key = object.child_value("Key");
      if (!key.starts_with(prefix) || key.ends_with('/')) continue;
      listing[key] = {object.child("Size").text().as_llong(), plain_tag(object.child_value("ETag"))};
    }
    const std::string token = page.child_value("NextContinuationToken");
    const bool has_more = page.child("IsTruncated").text().as_bool();
    if (std::string_view(page.name()) != "ListBucketResult" ||
        (has_more && (token.empty() || !tokens.insert(token).second))) {
      throw Error(
          "s3://{}/{}: the server's answer is not a complete list of objects. Check AWS_ENDPOINT_URL.", name_,
          prefix);
    }
    if (std::max(listing.size(), tokens.size()) > kMaxListedFiles) {
      throw Error("s3://{}/{}: more than {} objects have this prefix. Give a longer prefix.", name_, prefix,
                  kMaxListedFiles);
    }
    if (!has_more) return listing;
    call.query["continuation-token"] = token;
  }
}

void Bucket::read(const std::string& key, const ListedFile& listed, const Sink& sink) {
  const auto refuse_change = [&] {
    throw SourceChanged("s3://{}/{}: it changed while it was being read. Try again.", name_, key);
  };
  const auto get = [&](Request request) {
    if (!listed.id.empty()) request.headers["If-Match"] = '"' + listed.id + '"';
    // Some servers ignore If-Match, so the response's ETag is checked too.
    request.on_body = [&, take = request.on_body](const Response& response, std::string_view bytes) {
      const std::string etag = etag_of(response);
      if (!etag.empty() && !listed.id.empty() && etag != listed.id) refuse_change();
      return take(response, bytes);
    };
    return send({.key = key}, request);
  };
  const Response response = receive(get, listed.size_bytes, retries(), sink);
  if (response.status == 412 || response.status == 404) refuse_change();
  if (!response.succeeded()) refuse(response, key, "read");
}

std::string Bucket::read(const std::string& key, const ListedFile& listed) {
  if (listed.size_bytes > kMaxTextBytes) {
    throw Error("s3://{}/{}: it is larger than {} MiB, so strain did not write it. Give another prefix.",
                name_, key, kMaxTextBytes >> 20);
  }
  std::string contents;
  read(key, listed, [&](std::string_view bytes) { contents += bytes; });
  return contents;
}

Retries Bucket::retries() const {
  return {.max_attempts = retry_policy_ == RetryPolicy::kFailFast ? std::min(2, settings_.max_attempts)
                                                                  : settings_.max_attempts,
          .retry_unreachable = retry_policy_ == RetryPolicy::kPersistent && can_send()};
}

Response Bucket::send(const S3Request& call, const Request& request) {
  for (bool has_moved = false;; has_moved = true) {
    Request sent = request;
    sent.ca_bundle = settings_.ca_bundle;
    if (retry_policy_ == RetryPolicy::kFailFast) sent.connect_timeout = sent.idle_timeout = 3s;
    address_request(sent, settings_, name_, call.key, call.query);
    Response response = client_.send(sent);
    // Two transient failures do not come as HTTP 5xx. Completing a multipart upload can fail after the server
    // has sent 200, and Amazon reports a timeout as 400.
    const std::string code =
        response.succeeded() && request.method != "POST" ? "" : answer_field(response, "Code");
    if (!code.empty() && (response.succeeded() || code == "RequestTimeout")) response.status = 500;
    std::string region = response.header("x-amz-bucket-region");
    if (region.empty() && code == "AuthorizationHeaderMalformed") region = answer_field(response, "Region");
    if (response.succeeded() || has_moved || !is_region(region) || region == settings_.region)
      return response;
    settings_.region = region;
  }
}

void Bucket::refuse(const Response& response, const std::string& key, const char* action) const {
  const Credentials& keys = settings_.credentials;
  const std::string server = settings_.endpoint.empty() ? "Amazon S3" : origin_of(settings_.endpoint);
  const std::string code = answer_field(response, "Code");
  std::string cause = fmt::format("the request to {} failed ({})", server, response.failure);
  if (response.failure.empty()) {
    cause = fmt::format("{} answered HTTP {}", server, response.status);
    for (const std::string& text : {code, answer_field(response, "Message")}) {
      if (!text.empty()) cause += ' ' + in_quotes(without_secrets(text, keys));
    }
  }
  const std::string lead = fmt::format("s3://{}/{}: cannot {} it: ", name_, key, action);
  if (is_transient_failure(response))
    throw Unavailable(lead, cause, "Check the network and AWS_ENDPOINT_URL, or try later.");
  throw Error("{}{}. {}", lead, cause, remedy_for(response, code, keys));
}

std::string etag_of(const Response& response) { return plain_tag(response.header("etag")); }

std::string answer_field(const Response& response, const char* name) {
  pugi::xml_document document;
  return root_of(response, document).child_value(name);
}

}  // namespace strain::remote
