#include "tests/support/catch.h"
#include "tests/unit/hub/fixtures.h"

namespace strain::test {
namespace {

TEST_CASE_METHOD(PrivateCache, "a folder is used as it is, and a path that is none is refused as a path") {
  const ModelFolder folder = fetch(home.path());
  CHECK(folder.path == home.path());
  CHECK(folder.commit.empty());
  CHECK_THROWS_WITH(fetch(home.write("config.json", "{}")), has("this is a file"));
  for (const char* name : {"./t5", "/no/t5", "a/b/c", "t5/", "~/t5", "a/..", "my model", "a--b", "a?b=c"}) {
    CHECK_THROWS_WITH(fetch(name), has(name) && has("cannot open the model's folder: No such file"));
  }
  CHECK_THROWS_WITH(fetch(""), has("is empty"));
  CHECK_THROWS_WITH(fetch("acme/tiny", "../.."), has("is not a commit"));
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

  // Each overrides the one before.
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
