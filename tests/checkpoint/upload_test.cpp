#include "tests/checkpoint/runs.h"
#include "tests/support/catch.h"
#include "tests/unit/remote/seaweed.h"

namespace strain::test {
namespace {

TEST_CASE("the flag --export_to checks its destination before training, and uploads the model after it") {
  Seaweed store;
  const Runs runs;
  const Command upload{"--export_to=s3://lab/model", "--max_steps=2"};
  store.sign_in_as("reader");
  CHECK(errors(runs.train(2, "out", upload)).size() == 1);
  CHECK(runs.files("out").empty());

  store.sign_in_as("writer");
  runs.train_ok(2, "out", upload);
  CHECK((store.stored("model/model.safetensors") == contents(runs / "out/model.safetensors")));
  CHECK(store.stored("model/config.json") == contents(runs / "out/config.json"));
  CHECK_THAT(runs.train(1, "other", upload).err, has("a model is already there"));

  // This is how a user retries a failed upload: by running the finished command again.
  CHECK_THAT(runs.train_ok(1, "out", upload + Command{"--export_to=s3://lab/again"}).out,
             has("already finished"));
  CHECK((store.stored("again/model.safetensors") == contents(runs / "out/model.safetensors")));
}

TEST_CASE("a finished run whose upload carries no metadata, as that of strain 0.1.0, can be run again") {
  Seaweed store;
  const Runs runs;
  const Command upload{"--export_to=s3://lab/model", "--max_steps=2"};
  store.store("model/vocab.txt", "mine");
  const Outcome refused = runs.train(1, "out", upload + Command{"--overwrite_output_dir"});
  CHECK_THAT(refused.err, has("its vocab.txt would be replaced"));
  CHECK_FALSE(std::filesystem::exists(runs / "out/model.safetensors"));

  runs.train_ok(1, "out", {"--max_steps=2"});
  for (const std::string name : {"config.json", "model.safetensors"})
    store.store("old/" + name, contents(runs / ("out/" + name)));
  CHECK_THAT(runs.train_ok(1, "out", upload + Command{"--export_to=s3://lab/old"}).out,
             has("already finished"));
  CHECK((store.stored("old/model.safetensors") == contents(runs / "out/model.safetensors")));
}

TEST_CASE("the flag --export_to refuses a local folder") {
  const Runs runs;
  CHECK_THAT(runs.train(1, "out", {"--export_to", runs / "folder"}).err, has("s3://BUCKET/PREFIX"));
}

}  // namespace
}  // namespace strain::test
