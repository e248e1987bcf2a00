#include "trainer/hub/repository.h"

#include <set>

#include "trainer/hub/digest.h"
#include "trainer/hub/environment.h"
#include "trainer/hub/hub_client.h"
#include "trainer/hub/transfer.h"
#include "trainer/hub/url.h"

namespace strain::hub {
namespace {

constexpr const char* kCheckMirror = "Check HF_ENDPOINT and any proxy.";

// The query of the Link header's next page, or "". A mirror may pass on a link to the host that it mirrors,
// so the rest of the URL is of no use.
std::string next_query(const std::string& links) {
  const size_t relation = links.find("rel=\"next\"");
  if (relation == std::string::npos) return "";
  const size_t end = links.rfind('>', relation);
  const size_t start = links.find('?', links.rfind('<', relation));
  return start < end ? links.substr(start, end - start) : "?";
}

class Repository : public Source {
 public:
  Repository(std::string name, Kind kind) : name_(std::move(name)), is_model_(kind == Kind::kModel) {}

  // A model is found by its files alone, since some mirrors serve nothing else.
  std::string newest_commit(bool is_hurried) override {
    const std::string what = is_model_ ? "config.json" : "description";
    const Response response = is_model_ ? hub_.ask("HEAD", file_url("main", what), is_hurried)
                                        : hub_.ask("GET", api_url(""), is_hurried);
    const bool exists = is_model_
                            ? describes_file(response) || response.header("x-error-code") == "EntryNotFound"
                            : response.succeeded();
    if (!exists) refuse(response, what);
    std::string commit = is_model_ ? response.header("x-repo-commit") : described_commit(response.body);
    if (!is_hash(commit, kSha1Digits)) refuse_description(what);
    return commit;
  }

  Listing list(const std::string& commit) override {
    Listing listing;
    std::set<std::string> asked;
    for (std::string query = "?recursive=true"; !query.empty();) {
      const Response page = hub_.ask("GET", api_url(fmt::format("/tree/{}{}", commit, query)), false);
      if (!page.succeeded()) refuse(page, "list of files");
      if (!asked.insert(query).second || !add_tree_page(page.body, listing)) {
        fail(fmt::format("{} gives no valid list of its files", hub_.origin()), kCheckMirror);
      }
      if (std::max(listing.size(), asked.size()) > kMostListedFiles) {
        throw Error(
            "{}: it has more than {} files. Download those that you need, and give them as --train_file.",
            name_, kMostListedFiles);
      }
      query = next_query(page.header("link"));
    }
    return listing;
  }

  std::optional<RemoteFile> find(const std::string& commit, const std::string& file) override {
    const Response response = hub_.ask("HEAD", file_url(commit, file), false);
    if (response.status == 404) return std::nullopt;
    if (!describes_file(response)) refuse(response, file);
    std::string hash = response.header("x-linked-etag");
    if (hash.empty()) hash = response.header("etag");
    if (hash.starts_with("W/")) hash.erase(0, 2);
    std::erase(hash, '"');
    if (!is_hash(hash, kSha1Digits) && !is_hash(hash, kSha256Digits)) refuse_description(file);
    std::optional<int64_t> size_bytes = whole_number(response.header("x-linked-size"));
    if (!size_bytes && response.status == 200) size_bytes = whole_number(response.header("content-length"));
    return RemoteFile{file, commit, hash, size_bytes};
  }

  void save(const RemoteFile& file, const std::filesystem::path& destination) override {
    OutputFile output(destination);
    const auto send = [&](Request request) {
      request.url = file_url(file.commit, file.name);
      return hub_.download(std::move(request));
    };
    const Response response = receive(send, file.size_bytes, {}, output);
    if (!response.succeeded()) refuse(response, file.name);
    if (hash_of_file(output.partial_path(), file.hash.size()) != file.hash) {
      fail(fmt::format("the {} that {} sent has the wrong hash", file.name, hub_.origin()),
           "Try again, and check any proxy or mirror.");
    }
    output.commit();
  }

 private:
  std::string file_url(const std::string& revision, const std::string& file) const {
    return fmt::format("{}/{}{}/resolve/{}/{}", hub_.endpoint(), is_model_ ? "" : "datasets/", name_,
                       revision, url_escaped(file, "/"));
  }

  std::string api_url(const std::string& rest) const {
    return fmt::format("{}/api/{}/{}{}", hub_.endpoint(), is_model_ ? "models" : "datasets", name_, rest);
  }

  [[noreturn]] void fail(std::string_view cause, std::string_view remedy) const {
    throw Unavailable(name_ + ": not a folder here, and ", cause, remedy);
  }

  [[noreturn]] void refuse_description(const std::string& what) const {
    fail(fmt::format("{} gives no valid commit and hash for its {}", hub_.origin(), what), kCheckMirror);
  }

  [[noreturn]] void refuse(const Response& response, const std::string& what) const {
    const std::string& hub = hub_.origin();
    if (!response.failure.empty()) {
      fail(fmt::format("its {} could not be fetched from {} ({})", what, hub, response.failure),
           "Check the path, or run `strain download` for it where there is a network.");
    }
    if (response.header("x-error-code") == "GatedRepo") {
      fail(hub + " restricts access to it", "Accept its terms on its page, and set HF_TOKEN.");
    }
    // To hide private repositories, the hub answers 401 for one that does not exist.
    if (response.status == 401 || response.status == 403 || response.status == 404) {
      fail(fmt::format("{} offers no such {} ({}: HTTP {})", hub, is_model_ ? "model" : "data set", what,
                       response.status),
           hub_.has_token() ? "Check the spelling, and that your token is valid and may read it."
                            : "Check the spelling; for a private one, set HF_TOKEN.");
    }
    fail(fmt::format("{} answered HTTP {} for its {}", hub, response.status, what), "Try again later.");
  }

  std::string name_;
  bool is_model_;
  HubClient hub_;
};

}  // namespace

std::unique_ptr<Source> open_repository(const std::string& name, Kind kind) {
  return std::make_unique<Repository>(name, kind);
}

}  // namespace strain::hub
