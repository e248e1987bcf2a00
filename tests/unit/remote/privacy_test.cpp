// Tests where the token is sent, and who can read the cache.
#include <sys/stat.h>
#include <unistd.h>

#include "tests/support/catch.h"
#include "tests/unit/remote/dataset_hub.h"
#include "tests/unit/remote/memory_store.h"
#include "tests/unit/remote/model_hub.h"
#include "trainer/remote/dataset.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

bool is_open_to_others(const fs::path& path) {
  return (fs::status(path).permissions() & (fs::perms::group_all | fs::perms::others_all)) != fs::perms::none;
}

// Names whatever other users have any permission on, among the folder itself and its blobs and listings.
std::string open_parts(const fs::path& folder) {
  std::string names = is_open_to_others(folder) ? "the folder " : "";
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    const fs::path kind = path.parent_path().filename();
    if ((kind == "blobs" || kind == "trees") && is_open_to_others(path))
      names += path.filename().string() + ' ';
  }
  return names;
}

// Makes the folder readable by everyone, as the first release of strain left it.
void open_to_all(const fs::path& folder) { run_ok({"chmod", "-R", "go+rX", folder}); }

// A gated repository shows its description and its card to everyone.
void refuse_anonymous(const char* code, const HttpRequest& request, HttpReply& reply) {
  const bool is_shown = std::string_view(code) == "GatedRepo" &&
                        (request.path.starts_with("/api/") || request.path.ends_with("/README.md"));
  if (request.headers.at("Authorization").empty() && !request.path.starts_with("/bytes/") && !is_shown)
    reply = {401, {{"X-Error-Code", code}}};
}

TEST_CASE_METHOD(Hub, "no token is sent where huggingface_hub would send none") {
  set("HF_TOKEN", "secret");
  home.write("token", "secret");
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  oracle({"download", "acme/tiny", "config.json"});
  fetch();
  CHECK_THROWS_WITH(fetch("acme/private"), has("unset HF_HUB_DISABLE_IMPLICIT_TOKEN"));
  CHECK_THAT(take_log(), !has("secret"));
  set("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0");
  fetch();
  CHECK_THAT(take_log(), has("Bearer secret"));
}

TEST_CASE_METHOD(Hub, "a redirect from another host back to the hub carries no token") {
  set("HF_TOKEN", "secret");
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (is_for_weights(request)) reply = {302, {{"Location", url() + "/bytes/back/model.safetensors"}}};
  };
  fetch();
  CHECK_THAT(take_log(), has("hub GET /bytes/back/model.safetensors \n"));
}

TEST_CASE_METHOD(Hub, "a gated or private model is cached for its user alone, also while it downloads") {
  umask(022);
  set("HF_TOKEN", "secret");
  const char* code = GENERATE("GatedRepo", "RepoNotFound");
  const fs::path folder = home / "hub/models--acme--tiny";
  std::string open_midway = "not reached";
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    refuse_anonymous(code, request, reply);
    if (is_for_weights(request)) open_midway = open_parts(folder);
  };
  fetch();
  CHECK(open_midway.empty());
  CHECK(open_parts(folder).empty());
  CHECK_FALSE(is_open_to_others(home / "hub/.locks/models--acme--tiny"));
  CHECK(is_open_to_others(home / "hub"));

  for (const char* token : {"secret", ""}) {
    open_to_all(folder);
    set("HF_TOKEN", token);
    fetch();
    CHECK(open_parts(folder).empty());
  }
  CHECK(occurrences(said, "only you can read this copy from now on") == 2);
}

TEST_CASE_METHOD(Hub,
                 "a public model stays shared, and a model of unknown visibility adds only private files") {
  umask(022);
  set("HF_TOKEN", "secret");
  const fs::path folder = fetch().path;
  CHECK(is_open_to_others(folder / "model.safetensors"));
  commit.assign(40, 'b');
  files["config.json"] = "{ }";
  edit_reply = [](const HttpRequest& request, HttpReply& reply) {
    if (request.headers.at("Authorization").empty()) reply = {503};
  };
  CHECK_FALSE(is_open_to_others(fetch().path / "config.json"));
  CHECK(is_open_to_others(folder / "config.json"));
  CHECK(is_open_to_others(home / "hub/models--acme--tiny"));
}

TEST_CASE_METHOD(Hub, "a user who finds a model's folder closed in a shared cache gets one of their own") {
  const fs::path closed = home / "hub/models--acme--tiny";
  fs::create_directories(closed);
  fs::permissions(closed, fs::perms::none);
  fs::permissions(home.path(), fs::perms::all);
  const uid_t self = getuid(), user = self == 0 ? 65534 : self;  // root can read any folder
  REQUIRE(setresuid(user, user, self) == 0);
  fs::path folder;
  CHECK_NOTHROW(folder = fetch().path);
  REQUIRE(setresuid(self, self, self) == 0);
  fs::permissions(closed, fs::perms::owner_all);
  CHECK_THAT(folder.string(), has(fmt::format("/assets/strain/user-{}/models--acme--tiny/", user)));
  CHECK(contents(folder / "model.safetensors") == "0123456789");
}

TEST_CASE_METHOD(DatasetHub,
                 "a gated or private data set and its list of files are cached for their user alone") {
  umask(022);
  set("HF_TOKEN", "secret");
  const char* code = GENERATE("GatedRepo", "RepoNotFound");
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) { refuse_anonymous(code, request, reply); };
  fetch_dataset("acme/news", "3.0.0", {}, GENERATE_REF(std::string(), commit), notify);
  CHECK(fs::exists(home / ("hub/datasets--acme--news/trees/" + commit + ".json")));
  CHECK(open_parts(home / "hub/datasets--acme--news").empty());
}

TEST_CASE_METHOD(MemoryStore,
                 "copies of S3 objects are for their user alone, also those that were cached earlier") {
  umask(022);
  objects = {{"a.json", {"a"}}, {"b.json", {"b"}}};
  const auto read = [&](const char* url) {
    return fetch_data_files(url, "", notify).files.at(0).parent_path().parent_path().parent_path();
  };
  const fs::path first = read("s3://lab/a.json");
  CHECK(open_parts(first).empty());
  open_to_all(first);
  CHECK(open_parts(read("s3://lab/b.json")).empty());
  CHECK(is_open_to_others(first.parent_path() / ".locks"));  // other users lock their own copies there
  CHECK(open_parts(first).empty());
}

}  // namespace
}  // namespace strain::test
