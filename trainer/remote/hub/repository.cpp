#include "trainer/remote/hub/repository.h"

#include <set>

#include "trainer/io/unicode.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/environment.h"
#include "trainer/remote/hub/answers.h"
#include "trainer/remote/hub/client.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

constexpr const char* kCheckMirror = "Check HF_ENDPOINT and any proxy.";

// The hub serves a larger file only through Xet.
constexpr int64_t kMaxHttpBytes = 50'000'000'000;

// Returns the query string of the next page in a Link header, or "". The rest of the URL is ignored, because
// a mirror may pass on a link to the host that it mirrors.
std::string next_query(const std::string& links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t end = links.rfind('>', relation);
  const size_t start = links.find('?', links.rfind('<', relation));
  return start < end ? links.substr(start, end - start) : "?";
}

std::string error_code_of(const Response& response) { return response.header("x-error-code"); }

// Returns whether the response to a HEAD shows that the sender may read the revision, even if the file is not
// in it.
bool reaches_revision(const Response& response) {
  return describes_file(response) || error_code_of(response) == "EntryNotFound";
}

bool hides_repository(const Response& response) {
  return error_code_of(response) == "GatedRepo" || error_code_of(response) == "RepoNotFound";
}

// Returns whether a download failed because the hub does not serve the file over plain HTTP.
bool needs_xet(const RemoteFile& file, const Response& response) {
  if (!response.failure.empty() || is_transient_failure(response) || response.status == 401 ||
      hides_repository(response))
    return false;
  return file.is_in_xet || file.size_bytes > kMaxHttpBytes;
}

class Repository : public Source {
 public:
  Repository(std::string name, ContentKind kind, const Notify& notify)
      : name_(std::move(name)), is_model_(kind == ContentKind::kModel), hub_(notify) {}

  // A model is resolved through its config.json rather than the API, since some mirrors serve only files.
  std::string resolve(const std::string& revision, bool fail_fast) override {
    revision_ = revision;
    if (!is_model_ && is_commit(revision)) return commit_ = revision;
    const std::string what = is_model_ ? "config.json" : "description";
    const Response response =
        is_model_ ? hub_.ask("HEAD", file_url(revision, what), fail_fast)
                  : hub_.ask("GET", api_url(revision == "main" ? "" : "/revision/" + url_escaped(revision)),
                             fail_fast);
    is_hidden_ = hides_repository(response);
    if (!(is_model_ ? reaches_revision(response) : response.succeeded())) refuse(response, what);
    const std::string commit = is_model_ ? response.header("x-repo-commit") : described_commit(response.body);
    if (!is_commit(commit)) refuse_description(what);
    if (is_commit(revision) && commit != revision) {
      fail(fmt::format("{} offers commit {} in place of {}", hub_.origin(), commit, revision), kCheckMirror);
    }
    return commit_ = commit;
  }

  // The hub checks access before it looks for a file, so almost any file name works for this test. README.md
  // does not, because a gated repository shows it to everyone.
  Visibility visibility() override {
    if (is_hidden_) return Visibility::kRestricted;
    if (commit_.empty()) return Visibility::kUnknown;
    if (!hub_.has_credentials()) return Visibility::kPublic;
    const Response response = hub_.ask_anonymously(file_url(commit_, "config.json"));
    if (reaches_revision(response)) return Visibility::kPublic;
    const bool is_refused = response.status == 401 || response.status == 403 || hides_repository(response);
    return is_refused ? Visibility::kRestricted : Visibility::kUnknown;
  }

  Listing list() override {
    Listing listing;
    std::set<std::string> asked;
    for (std::string query = "?recursive=true"; !query.empty();) {
      const Response page = hub_.ask("GET", api_url(fmt::format("/tree/{}{}", commit_, query)), false);
      if (!page.succeeded()) refuse(page, "list of files");
      if (!asked.insert(query).second || !add_tree_page(page.body, listing)) {
        fail(fmt::format("{} gives no valid list of its files", hub_.origin()), kCheckMirror);
      }
      if (std::max(listing.size(), asked.size()) > kMaxListedFiles) {
        throw Error(
            "{}: it has more than {} files. Download those that you need, and give them as --train_file.",
            name_, kMaxListedFiles);
      }
      query = next_query(page.header("link"));
    }
    return listing;
  }

  FindResult find(const std::string& file) override {
    const Response response = hub_.ask("HEAD", file_url(commit_, file), false);
    if (error_code_of(response) == "EntryNotFound") return {.is_surely_absent = true};
    if (response.status == 404 && error_code_of(response).empty()) return {};
    if (!describes_file(response)) refuse(response, file);
    std::string hash = response.header("x-linked-etag");
    if (hash.empty()) hash = response.header("etag");
    if (hash.starts_with("W/")) hash.erase(0, 2);
    std::erase(hash, '"');
    if (!is_hexadecimal(hash, kSha1Digits) && !is_hexadecimal(hash, kSha256Digits)) refuse_description(file);
    std::optional<int64_t> size_bytes = whole_number(response.header("x-linked-size"));
    if (!size_bytes && response.status == 200) size_bytes = whole_number(response.header("content-length"));
    return {RemoteFile{file, hash, size_bytes, !response.header("x-xet-hash").empty()}};
  }

  void read(const RemoteFile& file, const Sink& sink) override {
    const auto send = [&](Request request) {
      request.url = file_url(commit_, file.name);
      return hub_.download(std::move(request));
    };
    const Response response = receive(send, file.size_bytes, hub_.retries(), sink);
    if (response.succeeded()) return;
    if (!needs_xet(file, response)) refuse(response, file.name);
    fail(
        fmt::format(
            "{} serves its {} only through Xet, which strain does not support (a plain download got HTTP {})",
            hub_.origin(), file.name, response.status),
        fmt::format("Run `hf download {} --revision {}{}` first; strain then finds the file in the cache.",
                    name_, commit_, is_model_ ? "" : " --repo-type dataset"));
  }

  // A 64-digit hash is either LFS's SHA-256 of the bare contents, or Git's object id in a SHA-256 repository.
  void verify(const RemoteFile& file, const std::filesystem::path& copy) override {
    if (file.hash.size() == kSha256Digits && sha256_of_file(copy) == file.hash) return;
    if (git_hash_of_file(copy, file.hash.size()) == file.hash) return;
    fail(fmt::format("the {} that {} sent has the wrong hash", file.name, hub_.origin()),
         "Try again, and check any proxy or mirror.");
  }

 private:
  std::string file_url(const std::string& revision, const std::string& file) const {
    return fmt::format("{}/{}{}/resolve/{}/{}", hub_.endpoint(), is_model_ ? "" : "datasets/", name_,
                       url_escaped(revision), url_escaped(file, "/"));
  }

  std::string api_url(const std::string& rest) const {
    return fmt::format("{}/api/{}/{}{}", hub_.endpoint(), is_model_ ? "models" : "datasets", name_, rest);
  }

  [[noreturn]] void fail(std::string_view cause, std::string_view remedy) const {
    throw Unavailable(name_ + ": there is no such local folder, and ", cause, remedy);
  }

  [[noreturn]] void refuse_description(const std::string& what) const {
    fail(fmt::format("{} gives no valid commit and hash for its {}", hub_.origin(), what), kCheckMirror);
  }

  [[noreturn]] void refuse(const Response& response, const std::string& what) const {
    const std::string& hub = hub_.origin();
    if (!response.failure.empty()) {
      fail(fmt::format("its {} could not be fetched from {} ({})", what, hub, response.failure),
           "Check the path, or run `strain download` for it on a host with network access.");
    }
    if (error_code_of(response) == "RevisionNotFound") {
      throw UnknownRevision("{}: it has no branch, tag or commit {} on {}. Check the revision.", name_,
                            in_quotes(revision_), hub);
    }
    if (response.status == 429) {
      fail(fmt::format("{} is limiting the rate of requests (HTTP 429)", hub),
           hub_.has_token() ? "Try again later." : "Try again later, or set HF_TOKEN for a higher limit.");
    }
    if (error_code_of(response) == "GatedRepo") {
      fail(hub + " restricts access to it", "Accept its terms on its page, and " + token_remedy(response));
    }
    // To hide private repositories, the hub answers 401 for one that does not exist.
    if (response.status == 401 || response.status == 403 || response.status == 404) {
      fail(fmt::format("{} offers no such {}{} ({}: HTTP {})", hub, is_model_ ? "model" : "data set",
                       revision_ == "main" ? "" : " with the revision " + in_quotes(revision_), what,
                       response.status),
           "Check the spelling; for a private one, " + token_remedy(response));
    }
    fail(fmt::format("{} answered HTTP {} for its {}", hub, response.status, what), "Try again later.");
  }

  std::string token_remedy(const Response& response) const {
    if (const char* variable = token_withholding_variable())
      return fmt::format("unset {}, which keeps the token from being sent.", variable);
    if (!hub_.has_token()) return "set HF_TOKEN.";
    return response.status == 401 ? "renew your token, which may have expired."
                                  : "check that your token may read it.";
  }

  std::string name_;
  bool is_model_;
  HubClient hub_;
  std::string revision_;
  std::string commit_;
  bool is_hidden_ = false;  // whether the hub said that the repository is gated, private or absent
};

}  // namespace

std::unique_ptr<Source> open_repository(const std::string& name, ContentKind kind, const Notify& notify) {
  return std::make_unique<Repository>(name, kind, notify);
}

}  // namespace strain::remote
