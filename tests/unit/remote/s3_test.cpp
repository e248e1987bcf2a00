#include <fmt/core.h>

#include <random>

#include "tests/support/catch.h"
#include "tests/unit/remote/seaweed.h"
#include "trainer/remote/dataset.h"
#include "trainer/remote/s3/multipart.h"
#include "trainer/remote/s3/upload.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::string noise(int64_t size) {
  std::string bytes(size, '\0');
  std::minstd_rand random(1);
  for (int64_t index = 0; index < size; index += 1000) bytes[index] = static_cast<char>(random());
  return bytes;
}

std::string unfinished_uploads() {
  remote::Bucket bucket("lab", remote::read_aws_settings(), remote::Bucket::RetryPolicy::kDefault);
  return bucket.require({.query = {{"uploads", ""}}}, "list").body;
}

void check_models(Seaweed& store) {
  const std::string prefix = "models/a b+c=é&d%20/";
  const std::string url = "s3://lab/" + prefix;
  const std::string weights = noise(2 * remote::kPartBytes + 5);
  const std::string folder = store.home / "out";
  store.home.write("out/config.json", "{}");
  store.home.write("out/tokenizer.json", "");
  store.home.write("out/model.safetensors", weights);
  const Destination earlier{url, "earlier"}, later{url, "later", /*overwrite=*/true};
  claim_destination(earlier, store.notify);
  CHECK_THROWS_WITH(claim_destination(later, store.notify), has("another job has claimed this prefix"));
  CHECK_THROWS_WITH(store.fetch(url), has("the bucket has no objects there"));
  upload_model(folder, {"config.json", "tokenizer.json", "model.safetensors"}, earlier, store.notify);
  CHECK((store.stored(prefix + "model.safetensors") == weights));
  CHECK_THAT(unfinished_uploads(), !has("<Upload>"));
  const ModelFolder first = store.fetch(url);
  CHECK((contents(first.path / "model.safetensors") == weights));
  CHECK(store.fetch(url.substr(0, url.size() - 1)).path == first.path);

  CHECK_THROWS_WITH(claim_destination({url, "later"}, store.notify), has("a model is already there"));
  store.home.write("out/model.safetensors", noise(remote::kPartBytes + 5));
  upload_model(folder, {"config.json", "tokenizer.json", "model.safetensors"}, earlier, store.notify);
  CHECK((store.stored(prefix + "model.safetensors") == noise(remote::kPartBytes + 5)));
  claim_destination(later, store.notify);
  CHECK(store.stored(prefix + "config.json") == "{}");
  store.store(prefix + "notes.txt", "mine");
  store.home.write("out/vocab.txt", "words");
  store.home.write("out/model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors"}})");
  store.home.write("out/1.safetensors", "shard");
  upload_model(folder, {"config.json", "vocab.txt", "model.safetensors.index.json", "1.safetensors"}, later,
               store.notify);
  const fs::path second = store.fetch(url).path;
  CHECK(contents(second / "1.safetensors") == "shard");
  CHECK_FALSE(fs::exists(second / "model.safetensors"));
  CHECK_FALSE(fs::exists(second / "tokenizer.json"));
  CHECK(store.stored(prefix + "notes.txt") == "mine");
  CHECK_THAT(store.stored(prefix), has("notes.txt") && !has(".strain-"));
  CHECK(store.fetch(url, first.commit).path == first.path);

  store.store("words/vocab.txt", "mine");
  CHECK_THROWS_WITH(claim_destination({"s3://lab/words", "a", true}, store.notify),
                    has("its vocab.txt would be replaced"));
  CHECK(store.stored("words/vocab.txt") == "mine");
}

void check_data(Seaweed& store) {
  const auto read = [&](const std::string& key) {
    return contents_of(fetch_data_files("s3://lab/" + key, "", store.notify).files);
  };
  for (const std::string key :
       {"train-1.json", "train-0.json", "dev.json", "day=1/x[1].json", "_SUCCESS", ".x.json"}) {
    store.store("data/" + key, key + ' ');
  }
  store.store("data2/other.json", "other");
  CHECK(read("data/dev.json") == "dev.json ");
  CHECK(read("data/day=1/x[1].json") == "day=1/x[1].json ");
  CHECK(read("data") == "day=1/x[1].json dev.json train-0.json train-1.json ");
  CHECK(read("data/") == read("data"));
  CHECK(read("data/train-*") == "train-0.json train-1.json ");
  CHECK(read("d*/**/[ox]*.json") == "day=1/x[1].json other");
  CHECK_THROWS_WITH(read("data/train"), has("s3://lab/data/train: the bucket has no such object"));
  store.store("data/dev.json", "DEV.json ");
  const DatasetFiles found = fetch_dataset("s3://lab/data", "", {}, "", store.notify);
  CHECK(contents_of(found.train) + contents_of(found.validation) == "train-0.json train-1.json DEV.json ");
  CHECK(read("data/dev.json") == "DEV.json ");

  for (int index = 0; index < 1002; ++index)
    store.store(fmt::format("many/{:04} +.txt", index), fmt::format("{} ", index));
  CHECK(read("many/?00[01]*") == "0 1 1000 1001 ");
}

void check_rights(Seaweed& store) {
  CHECK_THROWS_WITH(claim_destination({"s3://lab/a//b"}, store.notify), has("has an empty name"));
  store.sign_in_as("reader");
  CHECK(contents_of(fetch_data_files("s3://lab/data2/other.json", "", store.notify).files) == "other");
  CHECK_THROWS_WITH(claim_destination({"s3://lab/new"}, store.notify),
                    has("cannot list it") && has("AccessDenied") && has("profile \"default\""));
  CHECK_THROWS_WITH(upload_model(store.home / "out", {"config.json"}, {"s3://lab/new"}, store.notify),
                    has("The complete model is still in"));
  store.set("AWS_ACCESS_KEY_ID", "writer");
  store.set("AWS_SECRET_ACCESS_KEY", "hush/wrong");
  CHECK_THROWS_WITH(store.fetch("s3://lab/models"), has("SignatureDoesNotMatch") && !has("hush"));
  store.set("AWS_ACCESS_KEY_ID", "");
  store.set("AWS_SECRET_ACCESS_KEY", "");
  store.home.write("credentials", "");
  CHECK_THROWS_WITH(store.fetch("s3://lab/models"), has("No keys were found"));
  store.sign_in_as("writer");
  CHECK_THROWS_WITH(store.fetch("s3://absent/models"), has("NoSuchBucket"));
}

// This is one test, because the server takes seconds to start.
TEST_CASE_METHOD(Seaweed, "a real S3 server stores and serves models and data, as far as the keys permit") {
  check_models(*this);
  check_data(*this);
  check_rights(*this);
  CHECK_THAT(said, has("removing model.safetensors") && !has("hush"));
}

}  // namespace
}  // namespace strain::test
