#include "tests/unit/formats/exporting.h"
#include "tests/unit/remote/seaweed.h"

namespace strain::test {
namespace {

TEST_CASE("an export goes to a bucket and comes back from it") {
  Seaweed store;
  const ScratchDir dir;
  const ScratchDir temporary;
  store.set("TMPDIR", temporary.path());
  dir.write("model/config.json", "{}");
  dir.write("model/vocab.txt", "words");
  dir.write("model/preprocessor_config.json", "{}");
  TensorWriter writer(dir / "model/model.safetensors", {{"a", {1}}, {"b", {1}}});
  writer.append(Floats{1, 2});
  writer.commit();

  export_ok({dir / "model", "s3://lab/model", "--max_shard_size=4"});
  CHECK(store.stored("model/vocab.txt") == "words");
  CHECK_THAT(refused_export(dir / "model", "s3://lab/model"), has("An export replaces nothing"));
  CHECK_THAT(refused_export("s3://lab/model", "s3://lab/model/"), has("part of the input"));
  store.store("theirs/preprocessor_config.json", "{}");
  CHECK_THAT(refused_export(dir / "model", "s3://lab/theirs"), has("nothing shows that strain wrote it"));
  CHECK_THAT(store.stored("theirs/"),
             has("preprocessor_config.json") && !has(".strain-") && !has("vocab.txt"));
  CHECK_THAT(refused_export(dir / "model", dir / "out",
                            {"--model_name_or_path=s3://lab/model", "--model_revision=v1"}),
             has("has no revisions"));
  CHECK(std::filesystem::is_empty(temporary.path()));
  export_ok({"s3://lab/model", dir / "back"});
  CHECK(read(TensorReader(dir / "back"), "b", 0, 1) == Floats{2});
  CHECK(std::filesystem::exists(dir / "back/preprocessor_config.json"));
}

}  // namespace
}  // namespace strain::test
