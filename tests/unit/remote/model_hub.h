#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "tests/unit/remote/fixtures.h"
#include "tests/unit/remote/hub_hash.h"
#include "tests/unit/remote/loopback_server.h"

namespace strain::test {

// Imitates huggingface.co: "tiny" has been renamed to "acme/tiny", small files are behind a relative
// redirect, and weights are on another server. Tests may change its members only between fetches.
class Hub : public PrivateCache {
 public:
  Hub() { set("HF_ENDPOINT", hub_.url() + "/"); }

  // Returns the requests since the last call, one on each line, as the server, the method, the path, and any
  // token and range.
  std::string take_log() {
    const std::lock_guard lock(mutex_);
    return std::exchange(log_, "");
  }

  bool has_weights_blob() const {
    return std::ranges::any_of(std::filesystem::directory_iterator(home / "hub/models--acme--tiny/blobs"),
                               [](const auto& blob) { return blob.path().filename().string().size() != 40; });
  }

  const std::string& url() const { return hub_.url(); }
  const std::string& store_url() const { return store_.url(); }

  // These are the commit and the files of the branch main.
  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files{
      {"config.json", "{}"}, {"tokenizer.json", "[vocabulary]"}, {"model.safetensors", "0123456789"}};
  // `configs` holds other commits, which differ from main only in config.json. `refs` maps branches and tags
  // to them.
  std::map<std::string, std::string> configs;
  std::map<std::string, std::string> refs;
  std::function<void(const HttpRequest&, HttpReply&)> edit_reply;

 private:
  HttpReply answer(const char* server, HttpRequest request) {
    const std::lock_guard lock(mutex_);
    log_ += fmt::format("{} {} {} {}{}\n", server, request.method, request.path,
                        request.headers["Authorization"], request.headers["Range"]);
    HttpReply reply = route(request);
    if (edit_reply) edit_reply(request, reply);
    return reply;
  }

  HttpReply route(const HttpRequest& request) {
    const std::string& path = request.path;
    const std::string file = std::filesystem::path(path).filename();
    if (path.starts_with("/tiny/")) return {307, {{"Location", "/acme" + path}}};
    const std::string start = "/acme/tiny/resolve/";
    const bool is_resolve = path.starts_with(start);
    if (!is_resolve && !path.starts_with("/bytes/")) return {401, {{"X-Error-Code", "RepoNotFound"}}};
    std::string at =
        is_resolve ? path.substr(start.size(), path.find('/', start.size()) - start.size()) : "main";
    at = at == "main" ? commit : refs.contains(at) ? refs[at] : at;
    if (at != commit && !configs.contains(at)) return {404, {{"X-Error-Code", "RevisionNotFound"}}};
    if (!files.contains(file)) return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", at}}};
    if (at != commit && file == "config.json")
      return {200, {{"ETag", hub_hash(configs[at], false)}, {"X-Repo-Commit", at}}, configs[at]};
    const std::string& bytes = files[file];
    const bool is_large = file.ends_with(".safetensors") || file.ends_with(".bin");
    const std::string etag = '"' + hub_hash(bytes, is_large) + '"';
    if (!is_resolve) {
      const std::string& range = request.headers.at("Range");
      return {range.empty() ? 200 : 206,
              {{"ETag", etag}, {"X-Repo-Commit", commit}},
              bytes.substr(range.empty() ? 0 : std::stoul(range.substr(6)))};
    }
    HttpReply reply{is_large ? 302 : 307, {{"X-Repo-Commit", at}, {"X-Linked-ETag", etag}}, "Moved"};
    reply.headers["Location"] = (is_large ? store_.url() : "") + "/bytes/" + file;
    if (is_large) reply.headers["X-Linked-Size"] = std::to_string(bytes.size());
    return reply;
  }

  std::mutex mutex_;
  std::string log_;
  LoopbackServer store_{[this](const HttpRequest& request) { return answer("store", request); }};
  LoopbackServer hub_{[this](const HttpRequest& request) { return answer("hub", request); }};
};

inline bool is_for_weights(const HttpRequest& request) { return request.path == "/bytes/model.safetensors"; }

}  // namespace strain::test
