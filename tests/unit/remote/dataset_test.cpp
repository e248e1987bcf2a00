#include "trainer/remote/dataset.h"

#include "tests/support/catch.h"
#include "tests/unit/remote/dataset_hub.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTrain =
    "3.0.0/train-00000-of-00003.parquet\n3.0.0/train-00001-of-00003.parquet\n3.0.0/"
    "train-00002-of-00003.parquet\n";

struct News : DatasetHub {
  DatasetFiles get(const std::string& config = "3.0.0", const DatasetSplits& wanted = {},
                   const std::string& at = "") {
    return fetch_dataset("acme/news", config, wanted, at, notify);
  }
};

TEST_CASE_METHOD(News, "a configuration's train and validation files are fetched, and nothing else") {
  set("HF_TOKEN", "token");
  const DatasetFiles found = fetch_dataset(GENERATE("acme/news", "news"), "3.0.0", {}, "", notify);
  CHECK(contents_of(found.train) == kTrain);
  CHECK(contents_of(found.validation) == "3.0.0/validation-00000-of-00001.parquet\n");
  CHECK(found.train.front().extension() == ".parquet");
  CHECK(found.commit == commit);
  CHECK_THAT(take_log(), has("cursor=16 Bearer token") && !has("/test-") && !has("/1.0.0/"));
  CHECK(said.empty());
}

TEST_CASE_METHOD(News, "a cached data set costs one request, and none offline or by its commit") {
  CHECK(get("3.0.0", {.validation = false}).validation.empty());
  CHECK_THAT(take_log(), !has("validation"));
  set("HF_HUB_OFFLINE", "1");
  CHECK_THROWS_WITH(get(),
                    has("lacks its 3.0.0/validation-00000-of-00001.parquet") && has("strain download"));
  CHECK_THROWS_WITH(get("4.0.0"), has(R"(one of: "1.0.0", "2.0.0", "3.0.0")"));
  CHECK_THROWS_WITH(fetch_dataset("acme/other", "", {}, "", notify), has("HF_HUB_OFFLINE is set"));
  set("HF_HUB_OFFLINE", "");
  get();
  take_log();
  CHECK(contents_of(get().train) == kTrain);
  CHECK(take_log() == "GET /api/datasets/acme/news \n");
  CHECK(contents_of(get("3.0.0", {}, commit).train) == kTrain);
  set("HF_HUB_OFFLINE", "1");
  CHECK(contents_of(get().train) == kTrain);
  CHECK(take_log().empty());
}

TEST_CASE_METHOD(News, "a data set is fetched by a revision, also with a commit of 64 digits") {
  commit.assign(64, 'c');
  CHECK_THROWS_WITH(get("3.0.0", {}, "v9"), has(R"(no branch, tag or commit "v9")"));
  CHECK(get("3.0.0", {}, "refs/pr/1").commit == commit);
  fs::remove_all(home / "hub/datasets--acme--news/snapshots");
  CHECK(contents_of(get("3.0.0", {}, commit).train) == kTrain);
  set("HF_HUB_OFFLINE", "1");
  CHECK(contents_of(get("3.0.0", {}, "refs/pr/1").train) == kTrain);
}

TEST_CASE_METHOD(News, "a partly cached split is never taken for a complete one") {
  fs::remove(fs::canonical(get().train[1]));
  set("HF_HUB_OFFLINE", "1");
  CHECK_THROWS_WITH(get(), has("lacks its 3.0.0/train-00001-of-00003.parquet"));
  set("HF_HUB_OFFLINE", "");
  CHECK(contents_of(get().train) == kTrain);
}

TEST_CASE_METHOD(News, "the cached data set stays in use if a new commit cannot be downloaded completely") {
  get();
  commit.assign(40, 'b');
  files["3.0.0/train-00001-of-00003.parquet"] = "new\n";
  edit_reply = [](const HttpRequest& request, HttpReply& reply) {
    if (request.path.ends_with("train-00001-of-00003.parquet")) reply = {500, {{"Retry-After", "0"}}};
  };
  CHECK(contents_of(get().train) == kTrain);
  CHECK_THAT(said, has("using the cached copy (commit aaaaaaa)"));
  edit_reply = nullptr;
  CHECK(contents(get().train[1]) == "new\n");
}

TEST_CASE_METHOD(News, "huggingface_hub reads the data set's files and list from the cache") {
  get();
  set("HF_HUB_OFFLINE", "1");
  CHECK(oracle({"list_cached_dataset", "acme/news"}) == "17 4\n");
}

TEST_CASE_METHOD(News, "a data set that is unknown, or only a script, is refused before any download") {
  CHECK_THROWS_WITH(fetch_dataset("acme/olds", "", {}, "", notify), has("offers no such data set"));
  CHECK_THROWS_WITH(get(""), has("Set --dataset_config_name"));
  commit.assign(40, 'b');
  files = {{"news.py", "import os\n"}, {"dataset_infos.json", "{}"}, {"README.md", "# News\n"}};
  CHECK_THROWS_WITH(get(), has("acme/news: its records come from the script news.py"));
  CHECK_THAT(take_log(), !has(".py") && !has(".parquet"));
}

TEST_CASE_METHOD(News,
                 "a list of files cannot lead outside the cache, to another host or into an endless loop") {
  std::string expected = "no valid list of its files";
  SECTION("a path") {
    files = {{"a/../../../../x.json", "{}"}};
    expected = "has a name that is not a safe relative path";
  }
  SECTION("a link") {
    edit_reply = [](const HttpRequest&, HttpReply& reply) {
      reply.headers["Link"] = R"(<http://127.0.0.1:0/tree?recursive=true&cursor=4>; rel="next")";
    };
  }
  SECTION("deep brackets") {
    edit_reply = [](const HttpRequest& request, HttpReply& reply) {
      if (!request.path.ends_with("cursor=8")) return;
      reply.body = R"([{"type": )" + std::string(200, '[') + std::string(200, ']') + "}]";
    };
  }
  SECTION("a web page") {
    edit_reply = [](const HttpRequest& request, HttpReply& reply) {
      if (request.path.ends_with("cursor=8")) reply.body = "<html>";
    };
  }
  CHECK_THROWS_WITH(get(""), has(expected));
  CHECK(fs::is_empty(home.path()));
}

}  // namespace
}  // namespace strain::test
