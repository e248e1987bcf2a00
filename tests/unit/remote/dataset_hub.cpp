#include "tests/unit/remote/dataset_hub.h"

#include <utility>

#include "tests/unit/remote/hub_hash.h"

namespace strain::test {

DatasetHub::DatasetHub(const std::string& extension) {
  set("HF_ENDPOINT", server_.url());
  std::string card = "---\nlicense: apache-2.0\nconfigs:\n";
  for (const char* version : {"1.0.0", "2.0.0", "3.0.0"}) {
    card += fmt::format("- config_name: {}\n  data_files:\n", version);
    for (const auto& [split, shards] : {std::pair{"train", 3}, {"validation", 1}, {"test", 1}}) {
      card += fmt::format("  - split: {0}\n    path: {1}/{0}-*\n", split, version);
      for (int shard = 0; shard < shards; ++shard) {
        const std::string path =
            fmt::format("{}/{}-{:05}-of-{:05}.{}", version, split, shard, shards, extension);
        files[path] = path + '\n';
      }
    }
  }
  files["README.md"] = card + "---\n\n# News\n";
  files[".gitattributes"] = "*.parquet filter=lfs\n";
}

std::string DatasetHub::take_log() {
  const std::lock_guard lock(mutex_);
  return std::exchange(log_, "");
}

HttpReply DatasetHub::answer(HttpRequest request) {
  const std::lock_guard lock(mutex_);
  log_ += fmt::format("{} {} {}\n", request.method, request.path, request.headers["Authorization"]);
  HttpReply reply = route(request.path);
  if (edit_reply) edit_reply(request, reply);
  return reply;
}

HttpReply DatasetHub::route(const std::string& path) const {
  if (const size_t at = path.find("/datasets/news"); at != std::string::npos) {
    return {307, {{"Location", std::string(path).insert(at + 9, "/acme")}}};
  }
  const std::string of_revision = "/api/datasets/acme/news/revision/";
  if (path.starts_with(of_revision) && path != of_revision + "refs%2Fpr%2F1")
    return {404, {{"X-Error-Code", "RevisionNotFound"}}};
  if (path == "/api/datasets/acme/news" || path.starts_with(of_revision))
    return {200, {}, fmt::format(R"({{"sha": "{}"}})", commit)};
  if (path.starts_with("/api/datasets/acme/news/tree/" + commit + "?recursive=true")) {
    const size_t cursor = path.find("cursor=");
    return tree_page(cursor == std::string::npos ? 0 : std::stoul(path.substr(cursor + 7)));
  }
  const std::string start = "/datasets/acme/news/resolve/" + commit + '/';
  if (!path.starts_with(start)) return {401, {{"X-Error-Code", "RepoNotFound"}}};
  const auto file = files.find(path.substr(start.size()));
  if (file == files.end()) return {404, {{"X-Error-Code", "EntryNotFound"}}};
  const std::string hash = hub_hash(file->second, file->first.ends_with(".parquet"));
  return {200, {{"ETag", '"' + hash + '"'}, {"X-Repo-Commit", commit}}, file->second};
}

HttpReply DatasetHub::tree_page(size_t first) const {
  constexpr size_t kPage = 4;
  HttpReply reply{.body = R"([{"type": "directory", "oid": "0", "size": 0, "path": "1.0.0"})"};
  size_t index = 0;
  for (const auto& [path, bytes] : files) {
    if (index++ / kPage != first / kPage) continue;
    const std::string lfs =
        fmt::format(R"("lfs": {{"oid": "{}", "size": {}}}, )", hub_hash(bytes, true), bytes.size());
    reply.body +=
        fmt::format(R"(, {{"type": "file", "oid": "{}", "size": {}, {}"path": "{}"}})",
                    hub_hash(bytes, false), bytes.size(), path.ends_with(".parquet") ? lfs : "", path);
  }
  reply.body += ']';
  if (first + kPage < files.size()) {
    reply.headers["Link"] =
        fmt::format(R"(<{}/api/datasets/acme/news/tree/{}?recursive=true&cursor={}>; rel="next")",
                    server_.url(), commit, first + kPage);
  }
  return reply;
}

}  // namespace strain::test
