#include "trainer/hub/remote.h"

#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <thread>

#include "trainer/hub/download.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"
#include "trainer/io/output_file.h"
#include "trainer/io/unicode.h"

namespace strain::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using std::chrono::seconds;

constexpr int kMaxRedirects = 10;
constexpr int kMaxAttempts = 5;
constexpr seconds kPatientLimit = 10s;
constexpr seconds kHurriedLimit = 3s;

std::optional<int64_t> whole_number(std::string_view text) {
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0) return std::nullopt;
  return number;
}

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
    source = variable({"HF_TOKEN_PATH"});
    if (source.empty()) source = home_folder() / "token";
    // A site's shared HF_HOME may hold the token of whoever filled it.
    if (access(source.c_str(), R_OK) == 0) token = read_text(source, "the Hugging Face token");
  }
  if (valid_utf8_bytes(token) == token.size()) token = without_trailing_space(without_leading_space(token));
  if (!std::ranges::all_of(token, [](char byte) { return byte > ' ' && byte <= '~'; })) {
    throw Error("{}: the token has a space or a character that no token has. Copy it again.", source);
  }
  return token;
}

// Sleeps, and returns true, if the request is worth another attempt. A host that cannot be reached at all is
// not: that is the normal state of many compute nodes.
bool wait_to_retry(const Response& response, int attempts) {
  const bool is_busy = response.status == 429 || response.status == 408 || response.status >= 500;
  if (attempts >= kMaxAttempts || !(response.failure.empty() ? is_busy : response.was_reached)) return false;
  const std::optional<int64_t> asked = whole_number(response.header("retry-after"));
  std::this_thread::sleep_for(asked ? seconds(std::min<int64_t>(*asked, 60)) : 125ms * (1 << attempts));
  return true;
}

std::string hash_of(const fs::path& path, size_t digits) {
  InputFile file(path, "the download");
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  if (EVP_DigestInit(context.get(), digits == kSha1Digits ? EVP_sha1() : EVP_sha256()) != 1) {
    throw Error("{}: OpenSSL refuses to compute its hash. Check OpenSSL's configuration.", path.string());
  }
  std::string bytes = digits == kSha1Digits ? fmt::format("blob {}{}", file.size_bytes(), '\0') : "";
  do {
    EVP_DigestUpdate(context.get(), bytes.data(), bytes.size());
    bytes = file.read(1 << 20);
  } while (!bytes.empty());
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(digits / 2), ""));
}

// The hub describes a large file in the redirect that leads to it.
bool describes_file(const Response& response) {
  return response.failure.empty() && (response.status == 200 || (!response.redirect.empty() &&
                                                                 !response.header("x-linked-etag").empty()));
}

}  // namespace

RemoteModel::RemoteModel(std::string name)
    : name_(std::move(name)), endpoint_(variable({"HF_ENDPOINT"})), token_(read_token()) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
  origin_ = origin_of(endpoint_);
  if (origin_.empty()) throw Error("HF_ENDPOINT is not a URL. Start it with https:// or http://.");
}

std::string RemoteModel::newest_commit(bool is_hurried) {
  return describe(head(url_of("main", "config.json"), is_hurried), "config.json").commit;
}

std::optional<RemoteFile> RemoteModel::find(const std::string& commit, const std::string& file) {
  const Response response = head(url_of(commit, file), false);
  if (response.status == 404 && file != "config.json") return std::nullopt;
  RemoteFile found = describe(response, file);
  found.commit = commit;
  return found;
}

void RemoteModel::save(const RemoteFile& file, const fs::path& destination) {
  const auto refuse_contents = [&](const char* property) {
    throw HubError(name_, fmt::format("the {} that {} sent has the wrong {}", file.name, origin_, property),
                   "Try again, and check any proxy or mirror.");
  };
  OutputFile output(destination);
  int64_t saved = 0;
  for (int attempts = 1;; ++attempts) {
    const int64_t saved_before = saved;
    int64_t received = 0;
    Request request{.url = url_of(file.commit, file.name),
                    .connect_limit = kPatientLimit,
                    .silence_limit = limit_from("HF_HUB_DOWNLOAD_TIMEOUT", 30s)};
    if (saved > 0) request.headers.push_back(fmt::format("Range: bytes={}-", saved));
    request.on_body = [&](const Response& response, std::string_view bytes) {
      // A server that knows no ranges starts over.
      const int64_t repeated = response.status == 206 ? 0 : std::max<int64_t>(saved_before - received, 0);
      received += std::ssize(bytes);
      bytes.remove_prefix(std::min(repeated, std::ssize(bytes)));
      saved += std::ssize(bytes);
      if (saved > file.size_bytes.value_or(saved)) refuse_contents("size");
      output.append(std::as_bytes(std::span(bytes)));
    };
    const Response response = follow(std::move(request));
    if (response.failure.empty() && (response.status == 200 || response.status == 206)) break;
    if (saved > saved_before) attempts = 1;
    if (!wait_to_retry(response, attempts)) refuse(response, file.name);
  }
  if (saved != file.size_bytes.value_or(saved)) refuse_contents("size");
  if (hash_of(output.partial_path(), file.hash.size()) != file.hash) refuse_contents("hash");
  output.commit();
}

std::string RemoteModel::url_of(const std::string& revision, const std::string& file) const {
  return fmt::format("{}/{}/resolve/{}/{}", endpoint_, name_, revision, url_escaped(file));
}

Response RemoteModel::follow(Request request) {
  for (int redirects = 0;; ++redirects) {
    Request hop = request;
    if (!token_.empty() && origin_of(hop.url) == origin_)
      hop.headers.push_back("Authorization: Bearer " + token_);
    Response response = client_.send(hop);
    if (response.redirect.empty() || (!request.on_body && describes_file(response))) return response;
    if (redirects == kMaxRedirects) return {.failure = "too many redirects"};
    if (origin_of(response.redirect).empty()) return {.failure = "a redirect that is not to HTTP or HTTPS"};
    request.url = response.redirect;
  }
}

Response RemoteModel::head(const std::string& url, bool is_hurried) {
  const seconds limit = is_hurried ? kHurriedLimit : kPatientLimit;
  for (int attempts = 1;; ++attempts) {
    Response response = follow(
        {.url = url, .connect_limit = limit, .silence_limit = limit_from("HF_HUB_ETAG_TIMEOUT", limit)});
    if (is_hurried || !wait_to_retry(response, attempts)) return response;
  }
}

RemoteFile RemoteModel::describe(const Response& response, const std::string& file) const {
  if (!describes_file(response)) refuse(response, file);
  std::string hash = response.header("x-linked-etag");
  if (hash.empty()) hash = response.header("etag");
  if (hash.starts_with("W/")) hash.erase(0, 2);
  std::erase(hash, '"');
  const std::string commit = response.header("x-repo-commit");
  if (!is_hash(commit, kSha1Digits) || !(is_hash(hash, kSha1Digits) || is_hash(hash, kSha256Digits))) {
    throw HubError(name_, fmt::format("{} gives no valid commit and hash for its {}", origin_, file),
                   "Check HF_ENDPOINT and any proxy.");
  }
  std::optional<int64_t> size_bytes = whole_number(response.header("x-linked-size"));
  if (!size_bytes && response.status == 200) size_bytes = whole_number(response.header("content-length"));
  return {file, commit, hash, size_bytes};
}

void RemoteModel::refuse(const Response& response, const std::string& file) const {
  if (!response.failure.empty()) {
    throw HubError(name_,
                   fmt::format("its {} could not be fetched from {} ({})", file, origin_, response.failure),
                   fmt::format("Check the path, or run `hf download {}` where there is a network.", name_));
  }
  if (response.header("x-error-code") == "GatedRepo") {
    throw HubError(name_, fmt::format("{} restricts access to it", origin_),
                   "Accept its terms on its page, and set HF_TOKEN.");
  }
  // To hide private models, the hub answers 401 for one that does not exist.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    throw HubError(name_,
                   fmt::format("{} offers no such model ({}: HTTP {})", origin_, file, response.status),
                   token_.empty() ? "Check the spelling; for a private model, set HF_TOKEN."
                                  : "Check the spelling, and that your token is valid and may read it.");
  }
  throw HubError(name_, fmt::format("{} answered HTTP {} for its {}", origin_, response.status, file),
                 "Try again later.");
}

}  // namespace strain::hub
