// A wrapper that comes from the hub and goes to S3.
#include "tests/support/catch.h"
#include "tests/unit/remote/model_hub.h"
#include "tests/unit/remote/seaweed.h"
#include "tests/wrappers/tiny_wrapper.h"
#include "trainer/formats/tensor_writer.h"
#include "trainer/pretrained/wrapped_tensors.h"

namespace strain::test {
namespace {

constexpr const char* kTowerTensor = "vision_tower.weight";

// It is larger than the pieces in which it is copied, and than a chunk of a checkpoint's file.
std::vector<float> tower_values() {
  std::vector<float> values(9'000'001);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i % 251);
  return values;
}

// Gives the folder's model the weights of a new text model, and a vision tower in bf16.
void add_weights(const TinyWrapper& folder) {
  REQUIRE(folder.pretrain("text").status == 0);
  const TensorReader text(folder / "text");
  const std::vector<float> tower = tower_values();
  std::vector<TensorShape> shapes{{kTowerTensor, {std::ssize(tower)}, "BF16"}};
  for (const auto& [name, shape] : text.shapes()) shapes.push_back({path_in_wrapper(name), shape});
  TensorWriter writer(folder / "model/model.safetensors", shapes);
  writer.append(tower);
  for (const auto& [name, tensor] : text.tensors()) {
    std::vector<float> values(tensor.numel);
    tensor.read(0, values);
    writer.append(values);
  }
  writer.commit();
}

void check_tower(const std::filesystem::path& model) {
  const StoredTensor tower = TensorReader(model).tensors().at(kTowerTensor);
  std::vector<float> values(tower.numel);
  tower.read(0, values);
  CHECK(tower.dtype == "BF16");
  CHECK((values == tower_values()));
  CHECK(contents(model / "preprocessor_config.json") == "{}");
}

Command training_into(const TinyWrapper& folder) {
  return Command{"train", "--use_cpu", "--max_steps=1", "--output_dir", folder / "out"} + folder.data();
}

}  // namespace

TEST_CASE("a wrapper from the hub brings its processor's files") {
  const TinyWrapper folder;
  add_weights(folder);
  Hub hub;
  hub.files = {{"preprocessor_config.json", "{}"}};
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder / "model"))
    hub.files[file.filename()] = contents(file);
  const Outcome outcome = folder.strain(training_into(folder) + Command{"--model_name_or_path=acme/tiny"});
  REQUIRE_THAT(outcome.err, has("saved unchanged: vision_tower"));
  REQUIRE(outcome.status == 0);
  check_tower(folder / "out");
  REQUIRE(folder.strain({"export", folder / "out/checkpoint-1", folder / "exported"}).status == 0);
  check_tower(folder / "exported");
}

TEST_CASE("a wrapper goes to S3 whole", "[full]") {
  const TinyWrapper folder;
  add_weights(folder);
  folder.write("model/preprocessor_config.json", "{}");
  const Seaweed store;
  REQUIRE(
      folder.strain(training_into(folder) + folder.model() + Command{"--export_to=s3://lab/tuned"}).status ==
      0);
  REQUIRE(folder.strain({"export", "s3://lab/tuned", folder / "back"}).status == 0);
  check_tower(folder / "back");
}

}  // namespace strain::test
