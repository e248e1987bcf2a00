// Tests how strain handles the hub's error responses.
#include <set>

#include "tests/support/catch.h"
#include "tests/unit/remote/model_hub.h"
#include "trainer/io/file.h"
#include "trainer/remote/hub/client.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE_METHOD(Hub, "a rate limit causes the same pauses as in huggingface_hub") {
  const std::vector<std::string> headers{R"("resolvers";r=0;t=299)",
                                         R"("api" ; r = 0 ; t = 0)",
                                         R"("api";r=3;t=200)",
                                         R"("a";r=0;t=7, "b";r=0;t=9)",
                                         "r=0;t=5",
                                         ""};
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    reply = {429, {{"RateLimit", headers.at(std::stoul(request.path.substr(1)))}}};
  };
  remote::HubClient client(notify);
  Command question{"pauses"};
  std::string ours;
  for (size_t index = 0; index < headers.size(); ++index, ours += '\n') {
    question.push_back(url() + '/' + std::to_string(index));
    const remote::Response response = client.ask("GET", question.back(), /*fail_fast=*/true);
    for (int attempts = 1; const auto pause = client.retries().pause(response, attempts); ++attempts)
      ours += std::to_string(*pause / std::chrono::seconds(1)) + ' ';
  }
  CHECK_THAT(ours, has("300 300 300 300 300 \n"));
  CHECK(ours == oracle(question));
}

TEST_CASE_METHOD(Hub, "a rate limit is waited out with a line about it, unless the model is cached") {
  const HttpReply limited{429, {{"RateLimit", R"("resolvers";r=0;t=0)"}}};
  std::set<std::string> waiting{"HEAD", "GET"};
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (waiting.erase(request.method) > 0) reply = limited;
  };
  const fs::path folder = fetch().path;
  CHECK(occurrences(said, "is limiting the rate of requests; waiting 1 s") == 2);
  said.clear();
  waiting = {"HEAD"};
  CHECK(fetch().path == folder);
  CHECK_THAT(said, has("using the cached copy") && has("HTTP 429") && !has("waiting"));
}

TEST_CASE_METHOD(Hub, "a 404 is remembered only if the hub says that the entry does not exist") {
  files["tokenizer_config.json"] = "{}";
  const std::string code = GENERATE("EntryNotFound", "", "RepoNotFound", "RevisionNotFound");
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (request.path.ends_with("/tokenizer_config.json")) reply = {404, {{"X-Error-Code", code}}};
  };
  if (code.starts_with('R')) {
    CHECK_THROWS(fetch());
  } else {
    CHECK_FALSE(fs::exists(fetch().path / "tokenizer_config.json"));
  }
  edit_reply = nullptr;
  CHECK(fs::exists(fetch().path / "tokenizer_config.json") == (code != "EntryNotFound"));
}

TEST_CASE_METHOD(
    Hub, "an expired token does not block a public model, and is named in the error for a private one") {
  set("HF_TOKEN", "expired");
  edit_reply = [](const HttpRequest& request, HttpReply& reply) {
    if (!request.headers.at("Authorization").empty())
      reply = {401, {{"X-Error-Message", "Invalid credentials in Authorization header"}}};
  };
  CHECK(contents(fetch().path / "model.safetensors") == "0123456789");
  CHECK(occurrences(said, "rejects your token") == 1);
  CHECK(occurrences(take_log(), "Bearer") == 1);
  CHECK_THROWS_WITH(fetch("acme/private"), has("renew your token, which may have expired"));
}

TEST_CASE_METHOD(Hub, "a file that is served only through Xet is named, with the command that fetches it") {
  const std::string header = GENERATE("X-Xet-Hash", "X-Linked-Size");
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (is_for_weights(request)) reply = {400};
    if (reply.status == 302) reply.headers[header] = "50000000001";
  };
  CHECK_THROWS_WITH(fetch(), has("serves its model.safetensors only through Xet") &&
                                 has("hf download acme/tiny --revision " + commit));
  edit_reply = [](const HttpRequest&, HttpReply& reply) {
    reply.headers["X-Xet-Hash"] = std::string(64, 'e');
  };
  CHECK(contents(fetch().path / "model.safetensors") == "0123456789");
}

TEST_CASE_METHOD(Hub,
                 "a config.json past the limit is refused, before its download if the hub gives its size") {
  const bool gives_size = GENERATE(true, false);
  edit_reply = [&](const HttpRequest& request, HttpReply& reply) {
    if (gives_size) reply.headers["X-Linked-Size"] = std::to_string(kMaxTextBytes + 1);
    if (request.path == "/bytes/config.json") reply.body.resize(kMaxTextBytes + 1, ' ');
  };
  CHECK_THROWS_WITH(fetch(), has("acme/tiny: its config.json is larger than 64 MiB"));
  CHECK((occurrences(take_log(), "GET") == 0) == gives_size);
}

}  // namespace
}  // namespace strain::test
