#include "tests/support/catch.h"
#include "tests/unit/remote/model_hub.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

struct BranchedHub : Hub {
  BranchedHub() {
    configs = {{tagged, R"({"tag": 1})"}, {proposed, R"({"pr": 1})"}};
    refs = {{"v1.0", tagged}, {"refs%2Fpr%2F1", proposed}};
  }

  std::string config_at(const std::string& revision) {
    return contents(fetch("acme/tiny", revision).path / "config.json");
  }

  const std::string tagged = std::string(40, 'b'), proposed = std::string(64, 'c');
};

TEST_CASE_METHOD(BranchedHub,
                 "a tag, a pull request and a commit are fetched, and then found offline by both programs") {
  const auto all_configs = [&] {
    return config_at("") + config_at("v1.0") + config_at("refs/pr/1") + config_at(proposed);
  };
  const std::string expected = R"({}{"tag": 1}{"pr": 1}{"pr": 1})";
  CHECK(all_configs() == expected);
  CHECK(fetch("acme/tiny", "refs/pr/1").commit == proposed);
  take_log();
  set("HF_HUB_OFFLINE", "1");
  CHECK(all_configs() == expected);
  CHECK(oracle({"download_revisions", "acme/tiny", "config.json", "main", "v1.0", "refs/pr/1", proposed}) ==
        expected);
  CHECK_THROWS_WITH(config_at("v2"), has("lacks its config.json of revision v2"));
  CHECK(take_log().empty());
}

TEST_CASE_METHOD(BranchedHub,
                 "a recorded commit gives the same files with an empty cache, after the branch has moved") {
  const std::string recorded = fetch("acme/tiny", "v1.0").commit;
  refs["v1.0"] = proposed;
  fs::remove_all(home / "hub");
  CHECK(config_at(recorded) == configs[tagged]);
  CHECK(config_at("v1.0") == configs[proposed]);
}

TEST_CASE_METHOD(BranchedHub, "a revision that does not exist is refused, and no other stands in for it") {
  config_at("");
  config_at("v1.0");
  refs.erase("v1.0");
  for (const std::string& revision : {std::string("v1.0"), std::string("mian"), std::string(40, 'f')})
    CHECK_THROWS_WITH(config_at(revision), has("acme/tiny: it has no branch, tag or commit"));
  edit_reply = [&](const HttpRequest&, HttpReply& reply) { reply.headers["X-Repo-Commit"] = commit; };
  CHECK_THROWS_WITH(config_at(proposed), has("offers commit " + commit + " in place of"));
}

TEST_CASE_METHOD(BranchedHub, "a commit that is partly cached gets the optional files that it lacks") {
  files["tokenizer_config.json"] = "{}";
  const fs::path folder = fetch().path;
  fs::remove(folder / "tokenizer_config.json");
  take_log();
  fetch_model("acme/tiny", {.weights = true, .tokenizer = true}, commit, notify, Lookup::kTrustCache);
  CHECK(take_log().empty());
  CHECK(fs::exists(fetch("acme/tiny", commit).path / "tokenizer_config.json"));

  fs::remove(folder / "tokenizer_config.json");
  const std::string squashed = std::exchange(commit, std::string(40, 'd'));
  CHECK(fetch("acme/tiny", squashed).path == folder);
  CHECK_THAT(said, has("the hub no longer has that commit"));
}

TEST_CASE_METHOD(BranchedHub, "a file of a repository with 64-digit commits is checked by Git's SHA-256") {
  commit.assign(64, 'a');
  edit_reply = [](const HttpRequest& request, HttpReply& reply) {
    // This hash comes from `git hash-object` in a repository made with --object-format=sha256.
    if (request.path.ends_with("/config.json"))
      reply.headers["X-Linked-ETag"] = "f1763e2b60578aec547424aecd0574d432968c9d845353fcdc2e1ecb809596d2";
  };
  CHECK(config_at("") == "{}");
}

}  // namespace
}  // namespace strain::test
