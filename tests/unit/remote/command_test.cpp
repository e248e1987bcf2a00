// Tests the strain program against a hub and an S3 server.
#include <fmt/core.h>

#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "tests/unit/remote/dataset_hub.h"
#include "tests/unit/remote/model_hub.h"
#include "tests/unit/remote/seaweed.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::string strain() { return build_dir() / "bin/strain"; }

// This asks the real hub, so call it before a fixture redirects HF_ENDPOINT.
std::string t5_tokenizer() {
  return fetch_model("google-t5/t5-small", {.tokenizer = true}, "", [](std::string_view) {}).path;
}

std::string articles(int count) {
  std::string lines;
  for (int index = 0; index < count; ++index) {
    lines += fmt::format(R"({{"article": "The council met {} times.", "highlights": "It met.", "id": "a"}})"
                         "\n",
                         index);
  }
  return lines;
}

Command training(PrivateCache& place, const std::string& tokenizer) {
  place.set("STRAIN_DATA_CACHE", place.home / "tokens");
  place.set("OMP_NUM_THREADS", "1");
  const std::string config = place.home.write(
      "tiny.json",
      R"({"model_type": "t5", "vocab_size": 32128, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1,
                       "num_heads": 2, "decoder_start_token_id": 0})");
  return {strain(),
          "train",
          "--task=summarization",
          "--use_cpu",
          "--config_name",
          config,
          "--tokenizer_name",
          tokenizer,
          "--max_steps=2",
          "--logging_steps=1",
          "--save_strategy=no",
          "--output_dir",
          place.home / "out"};
}

TEST_CASE("a run records its data set's commit, and resumes on it after the branch has moved") {
  const std::string tokenizer = t5_tokenizer();
  DatasetHub hub("jsonl");
  const auto publish = [&](char digit, int records) {
    hub.commit = std::string(40, digit);
    for (auto& [path, bytes] : hub.files) {
      if (path.ends_with(".jsonl")) bytes = articles(records);
    }
  };
  const Command train =
      training(hub, tokenizer) +
      Command{"--dataset_name=acme/news", "--dataset_config_name=3.0.0", "--save_strategy=steps"};
  publish('a', 5);
  run_ok(train);
  publish('b', 6);
  CHECK_THAT(run_ok(train + Command{"--max_steps=3"}).out, has("after step 2, from"));
  CHECK(occurrences(contents(hub.home / "out/runs.jsonl"),
                    R"("dataset acme/news":")" + std::string(40, 'a')) == 2);
  CHECK_THAT(run(train + Command{"--max_steps=4", "--dataset_revision", hub.commit}).err,
             has("the training data was"));
}

TEST_CASE("a run takes the model's revision, and resumes on its commit with an empty cache") {
  const std::string tokenizer = t5_tokenizer();
  Hub hub;
  const Command train = training(hub, tokenizer) + Command{"--config_name=acme/tiny", "--model_revision=v1",
                                                           "--save_strategy=steps", "--train_file",
                                                           hub.home.write("news.jsonl", articles(4))};
  const std::string tagged(40, 'c');
  hub.configs[tagged] = contents(hub.home / "tiny.json");
  hub.refs["v1"] = tagged;
  run_ok(train);
  hub.refs["v1"] = hub.commit;  // this commit's configuration names no model
  fs::remove_all(hub.home / "hub");
  CHECK_THAT(run_ok(train + Command{"--max_steps=3"}).out, has("after step 2, from"));
  CHECK(occurrences(contents(hub.home / "out/runs.jsonl"), R"("model acme/tiny@v1":")" + tagged) == 2);
  CHECK_THAT(run(train + Command{"--output_dir", hub.home / "new"}).err, has("model_type"));
}

TEST_CASE("a job runs offline on what strain download fetched, and only its first rank reports") {
  const std::string tokenizer = t5_tokenizer();
  DatasetHub hub("jsonl");
  for (auto& [path, bytes] : hub.files) {
    if (path.ends_with(".jsonl")) bytes = articles(path.find("train-") == std::string::npos ? 3 : 5);
  }
  const Command names{"--dataset_name=acme/news", "--dataset_config_name=3.0.0"};
  CHECK_THAT(run({strain(), "download"}).err, has("there is nothing to download"));
  const std::string printed = run_ok(Command{strain(), "download"} + names).out;
  CHECK(occurrences(printed, "/3.0.0/train-0000") == 3);
  CHECK(occurrences(printed, "/3.0.0/validation-0000") == 1);
  hub.take_log();

  hub.set("HF_HUB_OFFLINE", "1");
  const Outcome outcome = run_ok(mpirun(2) + training(hub, tokenizer) + names +
                                 Command{"--do_eval", "--report_to", "csv", "tensorboard"});
  CHECK(hub.take_log().empty());
  for (const char* once : {"step 1/2", "step 2/2", "held-out loss", "trained 2 steps", "report  CSV"}) {
    CHECK(occurrences(outcome.out, once) == 1);
  }
  CHECK_THAT(contents(hub.home / "out/all_results.json"),
             has("\"train_samples\": 15,") && has("\"eval_samples\": 3,"));
  CHECK(occurrences(contents(hub.home / "out/metrics.csv"), "\n") == 3);
  CHECK(std::distance(fs::directory_iterator(hub.home / "out/runs"), {}) == 1);
}

TEST_CASE("a run reads from S3 and uploads its model, and a run without write access stops before training",
          "[full]") {
  const std::string tokenizer = t5_tokenizer();
  Seaweed store;
  store.store("news/part-0.jsonl", articles(4));
  store.store("news/part-1.jsonl", articles(5));
  const Command train = training(store, tokenizer) + Command{"--export_to=s3://lab/tuned"};
  store.sign_in_as("reader");
  const Outcome refused = run(train + Command{"--train_file=s3://lab/news/part-0.jsonl"});
  CHECK(refused.status == 1);
  CHECK_THAT(refused.out + refused.err, has("AccessDenied") && !has("step 1") && !has("hush"));

  store.sign_in_as("writer");
  const Outcome trained = run_ok(mpirun(2) + train + Command{"--train_file=s3://lab/news/part-*"});
  CHECK_THAT(trained.out + trained.err + contents(store.home / "out/runs.jsonl"), !has("hush"));
  CHECK_THAT(contents(store.home / "out/train_results.json"), has("\"train_samples\": 9,"));
  CHECK((store.stored("tuned/model.safetensors") == contents(store.home / "out/model.safetensors")));
  const auto evaluation_of = [&](const std::string& model) {
    const std::string printed = run_ok({strain(), "evaluate", "--task=summarization", "--use_cpu", "--json",
                                        "--model_name_or_path", model, "--validation_file=s3://lab/news"})
                                    .out;
    return printed.substr(0, printed.find(','));
  };
  CHECK(evaluation_of("s3://lab/tuned") == evaluation_of(store.home / "out"));

  // An adapter goes to S3 too, and finds its base model there.
  run_ok({strain(), "train", "--task=summarization", "--use_cpu", "--model_name_or_path=s3://lab/tuned",
          "--use_peft", "--train_file=s3://lab/news/part-*", "--max_steps=2", "--learning_rate=0.01",
          "--output_dir", store.home / "adapter", "--export_to=s3://lab/adapter"});
  CHECK(evaluation_of("s3://lab/adapter") == evaluation_of(store.home / "adapter"));
  CHECK(evaluation_of("s3://lab/adapter") != evaluation_of("s3://lab/tuned"));
}

}  // namespace
}  // namespace strain::test
