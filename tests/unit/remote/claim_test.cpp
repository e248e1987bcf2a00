// Tests which runs may upload to a prefix, and what they may replace there.
#include <future>

#include "tests/unit/remote/uploads.h"

namespace strain::test {
namespace {

constexpr const char* kForeign = "nothing shows that strain wrote it";
constexpr const char* kTaken = "another job has claimed this prefix";

TEST_CASE_METHOD(Uploads,
                 "an object that strain did not write is refused before any work, also with overwrite") {
  const std::string name = GENERATE("config.json", "vocab.txt", "chat_template.jinja", "model.safetensors",
                                    "model-00001-of-00002.safetensors", "additional_chat_templates/a.jinja");
  if (GENERATE(false, true)) train(run_named("earlier"), new_model);
  put_by_hand({{name, "mine"}});
  check_refused(run_named("a", true), "its " + name + " would be replaced");
  check_refused(run_named("earlier"), kForeign);
}

TEST_CASE_METHOD(
    Uploads,
    "an object that a user copied or edited counts as the user's, even if it keeps strain's metadata") {
  train(run_named("a"), new_model);
  Destination other = run_named("b", true);
  SECTION("a copy") {
    objects["kept/model.safetensors"] = objects["model/model.safetensors"];
    other.url = "s3://lab/kept";
  }
  SECTION("an edit of the same size") { objects["model/config.json"].bytes = R"({"new": 2})"; }
  check_refused(other, kForeign);
}

TEST_CASE_METHOD(Uploads, "overwriting removes all of the old model, and leaves the user's other objects") {
  ModelFiles with_code = old_model;
  with_code["modeling.py"] = "old code";
  train(run_named("a"), with_code);
  const ModelFiles mine{{"notes.txt", "mine"},
                        {"train.py", "mine"},
                        {".strain-staged-notes", "mine"},
                        {"v1/config.json", "mine"}};
  put_by_hand(mine);
  check_refused(run_named("b"), "a model is already there. Give another prefix, or --overwrite_output_dir");
  Destination with_script = run_named("b", true);
  with_script.files = {"train.py"};
  check_refused(with_script, "its train.py would be replaced");

  claim(run_named("b", true));
  train(run_named("b"), new_model);  // a requeued job has no such flag
  ModelFiles expected = new_model;
  expected.insert(mine.begin(), mine.end());
  CHECK(stored() == expected);
}

TEST_CASE_METHOD(Uploads, "a run never replaces one of its inputs") {
  train(run_named("a"), new_model);
  Destination run = run_named("b", true);
  run.inputs = {"model", "s3://other/model", "s3://lab/mod", "s3://lab/model/data.jsonl",
                "s3://lab/model/*.jsonl"};
  for (const std::string input : {"s3://lab/model", "S3://lab/model/", "s3://lab/model/config.json",
                                  "s3://lab/m*/*.json", "s3://lab"}) {
    Destination reader = run;
    reader.inputs.push_back(input);
    check_refused(reader, "part of the input " + input);
  }
  objects["config.json"] = {"{}"};
  run.inputs.emplace_back("s3://lab");  // now a model, which is not read from the folders below it
  train(run, old_model);
  CHECK(stored() == old_model);
}

TEST_CASE_METHOD(Uploads, "a run may upload to a folder below its data set, and repeat that") {
  Destination run = run_named("a");
  run.inputs = {"s3://lab/"};
  train(run, old_model);
  train(run, new_model);
  CHECK(stored() == new_model);
}

TEST_CASE_METHOD(Uploads, "a resumed run checks its destination again, and so does its upload") {
  const Destination run = run_named("a", true);
  claim(run);
  std::string expected = kForeign;
  SECTION("a user's file") { put_by_hand({{"tokenizer.json", "mine"}}); }
  SECTION("another run's model") {
    objects.clear();
    train(run_named("b"), old_model);
    expected = "a model is already there";
  }
  check_refused(run_named("a"), expected);
  const Objects before = objects;
  CHECK_THROWS_WITH(upload(run, new_model),
                    has(expected) && has("The complete model is still in " + home / "a"));
  CHECK((objects == before));
}

TEST_CASE_METHOD(
    Uploads,
    "exactly one of several concurrent jobs gets the prefix, even if the server ignores conditional writes") {
  conditions = GENERATE(Conditions::kObeyed, Conditions::kIgnored);
  std::vector<std::future<std::string>> jobs;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
    jobs.push_back(std::async(std::launch::async, [run = run_named(name, true)]() -> std::string {
      try {
        claim_destination(run, [](std::string_view) {});
        return "";
      } catch (const std::exception& error) {
        return error.what();
      }
    }));
  }
  std::string refusals;
  for (auto& job : jobs) refusals += job.get();
  CHECK(occurrences(refusals, kTaken) == 5);
  CHECK(objects.size() == 1);
}

TEST_CASE_METHOD(
    Uploads, "a job keeps the prefix if it claims it between another job's listing and that job's claim") {
  conditions = Conditions::kIgnored;
  claim(run_named("quick"));
  const Objects with_rival = std::exchange(objects, {});
  intercept = [&](HttpRequest& request) {
    if (request.method == "PUT") objects.insert(with_rival.begin(), with_rival.end());
    return std::nullopt;
  };
  CHECK_THROWS_WITH(claim(run_named("slow")), has(kTaken));
  CHECK((objects == with_rival));
}

TEST_CASE_METHOD(Uploads, "the claim of a job that died is named, and passes to the next run of its folder") {
  const Destination dead = run_named("a");
  claim(dead);
  REQUIRE(objects.size() == 1);
  Destination next = run_named("b", true);
  SECTION("another folder") {
    next.run_id = GENERATE("b", "a");  // a copy of a folder has its run id
    check_refused(next, "remove the object s3://lab/" + objects.begin()->first + '.');
    objects.clear();
  }
  SECTION("the same folder, after half an upload") {
    intercept = [](HttpRequest& request) {
      const bool is_last = request.method == "PUT" && request.path.ends_with("/config.json");
      return is_last ? std::optional(s3_refusal(403, "AccessDenied")) : std::nullopt;
    };
    CHECK_THROWS(upload(dead, old_model));
    intercept = nullptr;
    next = {.url = dead.url, .run_id = "b", .folder = dead.folder};
  }
  SECTION("a release") { release_destination(dead); }
  train(next, new_model);
  CHECK(stored() == new_model);
}

TEST_CASE_METHOD(Uploads, "a request that the server denies never counts as an empty prefix") {
  train(run_named("a"), old_model);
  const std::string denied = GENERATE("GET /lab?", "HEAD ", "GET /lab/", "PUT ", "DELETE ");
  intercept = [&](HttpRequest& request) {
    const bool is_denied = (request.method + ' ' + request.path).starts_with(denied);
    return is_denied ? std::optional(s3_refusal(403, "AccessDenied")) : std::nullopt;
  };
  check_refused(run_named("b", true), "HTTP 403");
}

TEST_CASE_METHOD(Uploads,
                 "what the first release uploaded is readable, and only its own run may replace it") {
  put_by_hand(new_model);
  CHECK(fetched() == new_model);
  ModelFiles retrained = new_model;
  retrained["model.safetensors"] = "new weightz";
  save(run_named("b"), retrained);
  check_refused(run_named("b", true), kForeign);

  const Destination run = run_named("a");
  save(run, new_model);
  claim(run);
  const ModelFiles result =
      GENERATE_REF(new_model, retrained);  // the command is repeated, or the run extended
  save(run, result);
  train(run, result);
  CHECK(stored() == result);
  CHECK_NOTHROW(claim(run_named("b", true)));
}

TEST_CASE_METHOD(
    Uploads, "repeating a finished run uploads nothing again, and a claim does not change a model's commit") {
  train(run_named("a"), new_model);
  const std::string commit = fetch("s3://lab/model").commit;
  claim(run_named("a"));
  CHECK(fetch("s3://lab/model").commit == commit);
  take_log();
  upload(run_named("a"), new_model);
  const std::string log = take_log();
  CHECK(occurrences(log, "PUT ") == occurrences(log, "PUT /lab/model/.strain-claim-"));
  CHECK(stored() == new_model);
}

}  // namespace
}  // namespace strain::test
