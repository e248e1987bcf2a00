// Tests what readers see while one model replaces another.
#include <random>

#include "tests/unit/remote/uploads.h"
#include "trainer/remote/s3/multipart.h"

namespace strain::test {
namespace {

struct Overwriting : Uploads {
  // Uploads while all requests from number `request` on fail. Returns whether the upload succeeded.
  bool upload_failing_from(int request, const ModelFiles& model) {
    fail_from(request);
    said.clear();
    try {
      upload(run, model);
    } catch (const std::exception& error) {
      said += std::string("warning: ") + error.what();
    }
    intercept = nullptr;
    return said.find("warning: ") == std::string::npos;
  }

  void start_with(const ModelFiles& model) {
    train(run_named("old"), model);
    claim(run);
  }

  const Destination run = run_named("new", true);
};

TEST_CASE_METHOD(Overwriting,
                 "whichever request fails, strain reads one complete model, and the upload can be repeated") {
  const bool is_reversed = GENERATE(false, true);
  conditions = is_reversed ? Conditions::kRejected : Conditions::kObeyed;
  const ModelFiles &from = is_reversed ? new_model : old_model, &to = is_reversed ? old_model : new_model;
  start_with(from);
  const Objects start = objects;
  std::string seen;
  for (int request = 1; objects = start, !upload_failing_from(request, to); ++request) {
    INFO("from request " << request << ": " << said);
    const ModelFiles read = fetched();
    REQUIRE((read == from || read == to));
    seen += read == from ? 'o' : 'n';
    // While strain reads the old model, other programs see it untouched too. Afterwards the replacement
    // record warns them until the new model is complete.
    if (read == from) CHECK(stored(/*with_hidden=*/false) == from);
    if (read == to && stored(/*with_hidden=*/false) != to)
      CHECK(objects.contains("model/.strain-replacement.json"));
    CHECK(objects.contains("model/config.json"));
    train(run_named("new"), to);
    CHECK(stored() == to);
  }
  CHECK_THAT(seen, has("on") && !has("no"));
}

TEST_CASE_METHOD(
    Overwriting,
    "new weights with the same settings and tokenizer replace the old in one step for any reader") {
  ModelFiles retrained = new_model;
  retrained["model.safetensors"] = "other weights";
  start_with(new_model);
  int others = 0;
  edit_reply = [&](HttpRequest&, HttpReply&) {
    others += stored(false) != new_model && stored(false) != retrained ? 1 : 0;
  };
  upload(run, retrained);
  CHECK(others == 0);
  CHECK(stored() == retrained);
}

TEST_CASE_METHOD(Overwriting, "uploads that fail one after another still leave one whole model") {
  const ModelFiles third{{"config.json", "{}"}, {"vocab.txt", "third words"}, {"model.safetensors", "third"}};
  const std::array models{old_model, new_model, third};
  start_with(old_model);
  std::minstd_rand random(13);
  ModelFiles present = old_model;
  int changes = 0;
  for (int round = 0; round < 100; ++round) {
    const ModelFiles& next = models.at(random() % models.size());
    upload_failing_from(15 + static_cast<int>(random() % 35), next);
    INFO("round " << round << ": " << said);
    CHECK_THAT(said, !has("already there") && !has("nothing shows"));
    const ModelFiles read = fetched();
    REQUIRE((read == present || read == next));
    changes += read != std::exchange(present, read) ? 1 : 0;
  }
  CHECK(changes > 10);
}

TEST_CASE_METHOD(Overwriting, "a reader gets one complete model even if an upload runs at the same time") {
  conditions = GENERATE(Conditions::kObeyed, Conditions::kIgnored);
  start_with(old_model);
  std::vector<Objects> states{objects};
  edit_reply = [&](HttpRequest&, HttpReply&) {
    if (objects != states.back()) states.push_back(objects);
  };
  upload(run, new_model);
  std::minstd_rand random(13);
  for (int round = 0; round < 60; ++round) {
    const size_t first = random() % states.size(), second = first + random() % (states.size() - first);
    const size_t jump = 1 + random() % 8;
    objects = states[first];
    std::filesystem::remove_all(home / "assets");
    edit_reply = [&, requests = size_t{0}](HttpRequest&, HttpReply&) mutable {
      if (++requests == jump) objects = states[second];
    };
    INFO("from state " << first << " to " << second << " after request " << jump);
    const ModelFiles read = fetched();
    REQUIRE((read == old_model || read == new_model));
  }
}

TEST_CASE_METHOD(Overwriting, "an object that a user writes during the upload is left alone") {
  const bool is_last_moment = GENERATE(false, true);
  conditions = is_last_moment ? Conditions::kObeyed : Conditions::kIgnored;
  const std::string name = GENERATE("model.safetensors", "tokenizer.json", "generation_config.json");
  start_with(old_model);
  intercept = [&](HttpRequest& request) {
    const bool is_change = request.method == "PUT" || request.method == "DELETE";
    if (is_change && request.path.ends_with(is_last_moment ? name : "replacement.json"))
      put_by_hand({{name, "mine"}});
    return std::nullopt;
  };
  CHECK_THROWS_WITH(upload(run, new_model), has(name + ": another program changed it"));
  CHECK(stored().at(name) == "mine");
}

TEST_CASE_METHOD(Overwriting, "an upload survives transient failures and lost answers") {
  ModelFiles large = new_model;
  large["model.safetensors"].resize(remote::kPartBytes + 1);
  start_with(old_model);
  // Each write fails at its first attempt. Its second attempt succeeds, but is answered with an error.
  std::map<std::string, int> attempts;
  intercept = [&](HttpRequest& request) -> std::optional<HttpReply> {
    if (request.method == "GET" || request.method == "HEAD" || ++attempts[request.method + request.path] > 1)
      return std::nullopt;
    return request.method == "POST" ? s3_refusal(200, "InternalError") : s3_refusal(400, "RequestTimeout");
  };
  edit_reply = [&](HttpRequest& request, HttpReply& reply) {
    if (attempts[request.method + request.path] == 2) reply = s3_refusal(503, "SlowDown");
  };
  upload(run, large);
  CHECK((stored() == large));
}

TEST_CASE_METHOD(
    Overwriting,
    "a failed multipart upload is aborted, and leaves the old model and the local folder intact") {
  const std::string failing = GENERATE("?partNumber=2", "?uploadId");
  ModelFiles large = new_model;
  large["model.safetensors"].resize(remote::kPartBytes + 1);
  start_with(old_model);
  intercept = [&](HttpRequest& request) {
    const bool fails = request.method != "DELETE" && request.path.find(failing) != std::string::npos;
    return fails ? std::optional(s3_refusal(500, "InternalError")) : std::nullopt;
  };
  CHECK_THROWS_WITH(upload(run, large), has("s3://lab/model/model.safetensors: cannot write it") &&
                                            has("The complete model is still in " + home / "new"));
  CHECK(unfinished_uploads.empty());
  CHECK(stored(/*with_hidden=*/false) == old_model);
  CHECK((contents(home / "new/model.safetensors") == large["model.safetensors"]));
}

TEST_CASE_METHOD(Overwriting, "a first upload writes config.json last") {
  int early = 0;
  edit_reply = [&](HttpRequest&, HttpReply&) {
    early += objects.contains("model/config.json") && stored(false) != old_model ? 1 : 0;
  };
  train(run, old_model);
  CHECK(early == 0);
  CHECK(stored() == old_model);
}

}  // namespace
}  // namespace strain::test
