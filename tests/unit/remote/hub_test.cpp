#include <fmt/core.h>

#include "tests/support/catch.h"
#include "tests/unit/remote/fixtures.h"
#include "trainer/remote/cache.h"
#include "trainer/remote/dataset.h"
#include "trainer/remote/environment.h"

namespace strain::test {
namespace {

TEST_CASE_METHOD(PrivateCache,
                 "a local folder is used as it is, and a missing path is not looked up on the hub") {
  const ModelFolder folder = fetch(home.path());
  CHECK(folder.path == home.path());
  CHECK(folder.commit.empty());
  CHECK_THROWS_WITH(fetch(home.write("config.json", "{}")), has("this is a file"));
  for (const char* name : {"./t5", "/no/t5", "a/b/c", "t5/", "~/t5", "a/..", "my model", "a--b", "a?b=c"}) {
    CHECK_THROWS_WITH(fetch(name), has(name) && has("cannot open the model's folder: No such file"));
  }
  CHECK_THROWS_WITH(fetch(""), has("is empty"));
  CHECK_THROWS_WITH(fetch("acme/tiny", "../.."), has("cannot be the name of a branch, a tag or a commit"));
}

TEST_CASE_METHOD(PrivateCache, "a revision is refused for a local folder and for S3") {
  CHECK_THROWS_WITH(fetch(home.path(), "v1"), has("a local folder has no revisions, so \"v1\""));
  CHECK_THROWS_WITH(fetch_dataset(home.path(), "", {}, "v1", notify), has("a local folder has no revisions"));
  CHECK_THROWS_WITH(fetch("s3://lab/model", "v1"), has("an s3:// source has no revisions"));
  CHECK_THROWS_WITH(check_revision("s3://lab/model", std::string(40, 'a')), has("has no revisions"));
  CHECK_NOTHROW(check_revision("acme/tiny", "v1"));
  CHECK_NOTHROW(check_revision(home.path(), ""));
}

TEST_CASE_METHOD(PrivateCache,
                 "variables and ~ in Hugging Face's paths are expanded as huggingface_hub does it") {
  set("HOME", "/users/me/");
  set("HF_HOME", "");
  set("XDG_CACHE_HOME", "");
  set("SCRATCH", "/scratch");
  set("NESTED", "$SCRATCH/$NESTED");
  set("TILDE", "~/t");
  set("UNSET", "");
  Command question{"paths"};
  std::string ours;
  for (const char* name : {"HF_HOME", "XDG_CACHE_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE",
                           "HF_ASSETS_CACHE", "HUGGINGFACE_ASSETS_CACHE", "HF_TOKEN_PATH"}) {
    for (const char* value : {"$SCRATCH/hf", "${SCRATCH}x/$SCRATCH.y", "$SCRATCHx/a", "/$UNSET/${UNSET}", "~",
                              "~/$NESTED", "~root/hf", "~no-such-user/hf", "/a/~", "$TILDE",
                              "/${SCRATCH/$/${}/$$SCRATCH", "/${SCRATCH:-x}", "/$SCRATCHé"}) {
      set(name, value);
      question.push_back(std::string(name) + '=' + value);
      const std::filesystem::path assets =
          remote::Cache::of_s3("", "x").folder().parent_path().parent_path().parent_path();
      ours += fmt::format("{} {} {} {} {}\n", question.back(), remote::hf_home().string(),
                          remote::Cache::of_repository("models", "x").folder().parent_path().string(),
                          assets.string(), remote::path_in_hf_home({"HF_TOKEN_PATH"}, "token").string());
    }
    set(name, "");
  }
  CHECK(ours == oracle(question));
}

TEST_CASE_METHOD(PrivateCache, "offline, the cache is found by Hugging Face's variables") {
  const std::string commit(40, 'a');
  const std::string model = ".cache/huggingface/hub/models--acme--tiny/";
  const std::string snapshot = model + "snapshots/" + commit;
  home.write(model + "refs/main", commit + "\n");
  for (const char* file : {"/config.json", "/spiece.model"}) home.write(snapshot + file, "{}");
  set("HF_HUB_OFFLINE", "True");
  set("HF_HOME", "");
  set("XDG_CACHE_HOME", "");
  set("HOME", home.path());
  CHECK_THROWS_WITH(fetch(), has("HF_HUB_OFFLINE is set") && has("lacks its model.safetensors"));
  home.write(snapshot + "/model.safetensors", "");
  CHECK(fetch().path == home / snapshot);

  // Each variable overrides the one before it.
  for (const auto& [name, value] :
       {std::pair{"XDG_CACHE_HOME", "~/.cache"}, std::pair{"HF_HOME", "~/.cache/huggingface"},
        std::pair{"HF_HUB_CACHE", "~/.cache/huggingface/hub"}}) {
    set(name, value);
    CHECK(fetch().path == home / snapshot);
    set(name, "~/elsewhere");
    CHECK_THROWS_WITH(fetch(), has(home / "elsewhere") && has("lacks its config.json"));
  }
  CHECK(said.empty());
}

}  // namespace
}  // namespace strain::test
