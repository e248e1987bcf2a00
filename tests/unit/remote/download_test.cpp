#include <future>
#include <set>

#include "tests/support/catch.h"
#include "tests/unit/remote/model_hub.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE_METHOD(Hub, "a cached model costs one request, and a cached commit none") {
  const ModelFolder folder = fetch();
  CHECK(folder.commit == commit);
  for (const auto& [name, bytes] : files) CHECK(contents(folder.path / name) == bytes);
  take_log();
  CHECK(fetch().path == folder.path);
  CHECK(take_log() == "hub HEAD /acme/tiny/resolve/main/config.json \n");
  CHECK(fetch("acme/tiny", commit).path == folder.path);
  CHECK(take_log().empty());
}

TEST_CASE_METHOD(Hub, "a new commit fetches only what changed") {
  fetch();
  take_log();
  commit.assign(40, 'b');
  files["config.json"] = "{ }";
  CHECK(contents(fetch().path / "config.json") == "{ }");
  CHECK_THAT(take_log(), !has("store"));
  set("HF_HUB_OFFLINE", "1");
  CHECK(fetch().commit == commit);
  CHECK(take_log().empty());
}

TEST_CASE_METHOD(Hub, "only the parts that are asked for are fetched, also under a former name") {
  const fs::path folder = fetch_model("tiny", {}, "", [](std::string_view) {}).path;
  CHECK(contents(folder / "config.json") == "{}");
  CHECK(std::distance(fs::directory_iterator(folder), {}) == 1);
}

TEST_CASE_METHOD(Hub, "huggingface_hub reads the cache that strain fills") {
  fetch();
  set("HF_HUB_OFFLINE", "1");
  CHECK(oracle({"download", "acme/tiny", "config.json", "model.safetensors"}) == "{}0123456789");
  CHECK(oracle({"inspect_cache", "acme/tiny"}) == "acme/tiny ['main'] 3 [] True\n");
}

TEST_CASE_METHOD(Hub, "strain reads the cache that huggingface_hub fills") {
  oracle({"download", "acme/tiny", "config.json", "tokenizer.json", "model.safetensors"});
  take_log();
  set("HF_HUB_OFFLINE", GENERATE("1", "0"));
  CHECK(contents(fetch().path / "model.safetensors") == "0123456789");
  CHECK_THAT(take_log(), !has("GET"));
}

TEST_CASE_METHOD(Hub, "the token goes to the hub and nowhere else") {
  home.write("token", "from_file\r\n");
  const std::string variable = GENERATE("", "from_variable");
  set("HF_TOKEN", variable);
  fetch();
  CHECK_THAT(take_log(),
             has("model.safetensors Bearer " + (variable.empty() ? "from_file" : variable) + "\n") &&
                 has("store GET /bytes/model.safetensors \n"));
  set("HF_TOKEN", "secret\r\nX-Other: 1");
  CHECK_THROWS_WITH(fetch("acme/other"), has("HF_TOKEN: the token has") && !has("secret"));
}

TEST_CASE_METHOD(Hub, "the token's path may start with a tilde") {
  home.write("keys/hub", "from_path");
  set("HOME", home.path());
  set("HF_TOKEN_PATH", "~/keys/hub");
  fetch();
  CHECK_THAT(take_log(), has("Bearer from_path\n"));
}

TEST_CASE_METHOD(Hub, "a download survives a busy server and broken connections") {
  const bool knows_ranges = GENERATE(true, false);
  int attempts = 0;
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (!is_for_weights(request)) return;
    if (!knows_ranges) reply = {200, {}, "0123456789"};
    if (++attempts == 1) reply = {503, {{"Retry-After", "0"}}, "busy"};
    if (attempts == 2) reply.sent_bytes = 4;
  };
  CHECK(contents(fetch().path / "model.safetensors") == "0123456789");
  CHECK_THAT(take_log(), has("store GET /bytes/model.safetensors bytes=4-\n"));
}

TEST_CASE_METHOD(Hub, "a download that fails leaves nothing in the cache") {
  const auto example = GENERATE_REF(table<HttpReply, std::string>({
      {HttpReply{200, {}, "0123456780"}, "wrong hash"},
      {HttpReply{200, {}, "012345678"}, "wrong size"},
      {HttpReply{200, {}, "01234567890"}, "wrong size"},
      {HttpReply{500, {{"Retry-After", "0"}}}, "answered HTTP 500"},
      {HttpReply{302, {{"Location", "/bytes/model.safetensors"}}}, "too many redirects"},
      {HttpReply{302, {{"Location", "file://" + home.write("local", "0123456789")}}}, "not to HTTP"},
  }));
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (is_for_weights(request)) reply = std::get<0>(example);
  };
  CHECK_THROWS_WITH(fetch(), has("model.safetensors") && has(std::get<1>(example)));
  CHECK_FALSE(has_weights_blob());
  edit_reply = nullptr;
  fetch();
  CHECK(has_weights_blob());
}

TEST_CASE_METHOD(Hub, "a commit or hash from the server cannot name a path") {
  const char* header = GENERATE("X-Repo-Commit", "X-Linked-ETag");
  edit_reply = [&](const HttpRequest&, HttpReply& reply) {
    reply.headers[header] = "../../../" + std::string(31, 'a');
  };
  CHECK_THROWS_WITH(fetch(), has("no valid commit and hash"));
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE_METHOD(Hub, "sharded weights are fetched by their index, which cannot name a path") {
  files.erase("model.safetensors");
  CHECK_THROWS_WITH(fetch(), has("has no model.safetensors"));
  files[kWeightsIndexFile] = R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})";
  files["1.safetensors"] = "one";
  CHECK_THROWS_WITH(fetch(), has("has no 2.safetensors"));
  files["2.safetensors"] = "two";
  CHECK(contents(fetch().path / "2.safetensors") == "two");

  commit.assign(40, 'b');
  files[kWeightsIndexFile] = R"({"weight_map": {"a": "../../1.safetensors"}})";
  CHECK(fetch().commit != commit);
  CHECK_THAT(said, has("using the cached copy") && has("not a plain file"));
}

TEST_CASE_METHOD(Hub, "pytorch_model.bin and its shards are fetched only where there are no safetensors") {
  files[kTorchWeightsFile] = "pickle";
  CHECK_FALSE(fs::exists(fetch().path / kTorchWeightsFile));
  commit.assign(40, 'b');
  files.erase(kWeightsFile);
  CHECK(contents(fetch().path / kTorchWeightsFile) == "pickle");
  commit.assign(40, 'c');
  files.erase(kTorchWeightsFile);
  files[kTorchWeightsIndexFile] = R"({"weight_map": {"a": "1.bin", "b": "2.bin"}})";
  files.insert({{"1.bin", "one"}, {"2.bin", "two"}});
  const fs::path folder = fetch().path;
  CHECK(contents_of({folder / "1.bin", folder / "2.bin"}) == "onetwo");
  set("HF_HUB_OFFLINE", "1");
  CHECK(fetch().path == folder);
}

TEST_CASE_METHOD(Hub, "an adapter is fetched whole, though it has no config.json and no tokenizer") {
  files = {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "ab"}, {"base_model.json", "c"}};
  const fs::path folder = fetch().path;
  CHECK(contents_of({folder / "adapter_config.json", folder / "adapter_model.safetensors",
                     folder / "base_model.json"}) == "{}abc");
  set("HF_HUB_OFFLINE", "1");
  CHECK(fetch().path == folder);
}

TEST_CASE_METHOD(Hub, "only the code that auto_map names is downloaded with the model") {
  files["config.json"] = R"({"auto_map": {"AutoConfig": "acme/tiny--configuration_x.XConfig",
      "AutoModel": "modeling_x.XModel", "Gone": "gone.X", "Outside": "../../x.X", "Odd": 7}})";
  files["tokenizer_config.json"] = R"({"auto_map": {"AutoTokenizer": [null, "words.XTokenizer"]}})";
  files["modeling_x.py"] = "from .layers import X\nfrom ..other import Y\n";
  files["layers.py"] = "from .modeling_x import XModel\n";
  for (const char* name : {"configuration_x.py", "words.py", "other.py", "x.py"}) files[name] = "pass\n";
  std::set<std::string> code;
  for (const fs::path& file : fs::directory_iterator(fetch().path)) {
    if (file.extension() == ".py") code.insert(file.filename());
  }
  CHECK(code == std::set<std::string>{"configuration_x.py", "layers.py", "modeling_x.py", "words.py"});
}

TEST_CASE_METHOD(Hub, "a tokenizer is fetched in any of its forms, and needs no config.json") {
  files = {{GENERATE(from_range(kVocabularyFiles)), "words"}};
  for (const char* name : kTokenizerSettingsFiles) files[name] = "{}";
  const fs::path folder = fetch_model("acme/tiny", {.tokenizer = true}, "", notify).path;
  for (const auto& [name, bytes] : files) CHECK(contents(folder / name) == bytes);
  CHECK_THROWS_WITH(fetch(), has("acme/tiny: it has no config.json"));
}

TEST_CASE_METHOD(Hub, "an unknown or restricted name is refused after one request") {
  CHECK_THROWS_WITH(fetch("acme/tinny"),
                    has("acme/tinny: there is no such local folder") && has("offers no such model"));
  CHECK(std::ranges::count(take_log(), '\n') == 1);
  edit_reply = [](const HttpRequest&, HttpReply& reply) { reply = {403, {{"X-Error-Code", "GatedRepo"}}}; };
  CHECK_THROWS_WITH(fetch(), has("Accept its terms"));
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE_METHOD(Hub, "the cached copy is used, with a note, when the hub is unavailable") {
  const fs::path folder = fetch().path;
  take_log();
  std::promise<void> gave_up;
  SECTION("nothing listens") {
    set("HF_ENDPOINT", LoopbackServer(nullptr).url());
    CHECK_THROWS_WITH(fetch("acme/other"), has("could not be fetched") && has("strain download"));
  }
  SECTION("it fails") {
    edit_reply = [](const HttpRequest&, HttpReply& reply) { reply = {503}; };
  }
  SECTION("it never answers") {
    set("HF_HUB_ETAG_TIMEOUT", "1");
    edit_reply = [until = gave_up.get_future().share()](const HttpRequest&, HttpReply&) { until.wait(); };
  }
  CHECK(fetch().path == folder);
  gave_up.set_value();
  CHECK_THAT(said, has("acme/tiny: using the cached copy (commit aaaaaaa), since "));
  CHECK(std::ranges::count(take_log(), '\n') <= 1);
}

TEST_CASE_METHOD(Hub, "a blob that was purged is fetched again") {
  const fs::path weights = fetch().path / "model.safetensors";
  fs::remove(fs::canonical(weights));
  fetch();
  CHECK(contents(weights) == "0123456789");
}

TEST_CASE_METHOD(Hub, "jobs that start together all get the model, downloaded once where locks work") {
  const bool has_locks = GENERATE(true, false);
  if (!has_locks) home.write("hub/.locks", "");
  int downloads = 0;
  edit_reply = [&](const HttpRequest& request, HttpReply&) { downloads += is_for_weights(request) ? 1 : 0; };
  std::vector<std::future<std::string>> jobs(6);
  for (auto& job : jobs) {
    job = std::async(std::launch::async, [] {
      const ModelFolder folder = fetch_model("acme/tiny", {.weights = true}, "", [](std::string_view) {});
      return contents(folder.path / "model.safetensors");
    });
  }
  for (auto& job : jobs) CHECK(job.get() == "0123456789");
  if (has_locks) CHECK(downloads == 1);
}

TEST_CASE("the real t5-small is fetched and its weights are read") {
  const TensorReader reader(
      fetch_model("google-t5/t5-small", {.weights = true}, "", [](std::string_view) {}).path);
  CHECK(reader.shapes().at("shared.weight") == std::vector<int64_t>{32128, 512});
}

}  // namespace
}  // namespace strain::test
