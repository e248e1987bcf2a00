#include <ATen/ops/empty.h>

#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/unit/compute/tensors.h"
#include "tests/unit/compute/trial.h"
#include "trainer/checkpoint/load.h"
#include "trainer/hub/hub.h"
#include "trainer/models/t5.h"
#include "trainer/text/tokenizer.h"

namespace strain::test {
namespace {

using nlohmann::json;

at::Tensor stored(const TensorReader& reader, const std::string& name) {
  at::Tensor values = at::empty(reader.shapes().at(name)).view(-1);
  reader.read(name, 0, {values.data_ptr<float>(), static_cast<size_t>(values.numel())});
  return values;
}

// Of unequal lengths, with distances past the last bucket of the relative bias on both sides.
ExampleList sample_records(const Tokenizer& tokenizer) {
  std::string report = "summarize:";
  for (int night = 1; night <= 9; ++night) {
    report += " On night " + std::to_string(night) + " the scheduler started " + std::to_string(night * 37) +
              " jobs, and no node was drained.";
  }
  ExampleList data;
  data.append(
      {tokenizer.encode(report), tokenizer.encode("The cluster ran for nine nights without a fault.")});
  data.append({tokenizer.encode("Repeat the report."), tokenizer.encode(report, 133)});
  data.append(
      {tokenizer.encode("translate English to German: Good morning."), tokenizer.encode("Guten Morgen.")});
  return data;
}

void check_against_transformers(const std::string& name) {
  const auto folder = fetch_model(name, {.weights = true, .tokenizer = true}, "", [](auto) {}).path;
  const ExampleList data = sample_records(Tokenizer(folder));
  REQUIRE(data[0].source.size() > 130);
  json batch;
  for (int64_t i = 0; i < data.size(); ++i) {
    batch["source"].push_back(data[i].source);
    batch["target"].push_back(data[i].target);
  }
  const ScratchDir dir;
  run_ok({python(), source_dir() / "tests/unit/compute/gradients.py", folder,
          dir.write("batch.json", batch.dump()), dir.path()});
  const TensorReader exact(dir / "exact.safetensors"), theirs(dir / "fp32.safetensors");

  const Model model = make_t5(read_t5_config(folder / "config.json"));
  // Without momentum or clipping, Adam's first moment is the gradient.
  Settings settings = constant_rate(0, 0);
  settings.max_grad_norm = 0;
  const auto job = solitary_job();
  const auto device = open_host_device();
  const auto communicator = connect(*job, *device);
  Trial trial(*communicator, *device, model, settings,
              stored_weights(std::make_shared<TensorReader>(folder), model.units, model.unused_tensors));
  CHECK(trial.step(data, std::nullopt).loss == Approx(stored(exact, "loss").item<double>()).epsilon(1e-6));

  const auto gradients = trial.tensors(State::kMean);
  REQUIRE(gradients.size() + 1 == exact.shapes().size());
  double their_worst = 0;
  for (const auto& [tensor, gradient] : gradients) {
    their_worst = std::max(their_worst, relative_error(stored(theirs, tensor), stored(exact, tensor)));
  }
  REQUIRE(their_worst < 1e-3);
  for (const auto& [tensor, gradient] : gradients) {
    INFO(tensor);
    CHECK(relative_error(gradient, stored(exact, tensor)) < 4 * their_worst);
  }
}

std::shared_ptr<const TensorReader> write_tensors(const ScratchDir& dir,
                                                  const std::map<std::string, std::vector<float>>& tensors) {
  std::vector<TensorShape> shapes;
  shapes.reserve(tensors.size());
  for (const auto& [name, values] : tensors) shapes.push_back({name, {std::ssize(values)}});
  TensorWriter writer(dir / "model.safetensors", shapes);
  for (const auto& [name, values] : tensors) writer.append(values);
  writer.commit();
  return std::make_shared<TensorReader>(dir.path());
}

}  // namespace

TEST_CASE("The loss and every gradient of t5-small match transformers") {
  check_against_transformers("google-t5/t5-small");
}

TEST_CASE("The loss and every gradient of flan-t5-small match transformers") {
  check_against_transformers("google/flan-t5-small");
}

TEST_CASE("Stored tensors that do not fit the model are refused by name") {
  const ScratchDir dir;
  const TensorSpec tensor{.name = "shared", .shape = {2}, .aliases = {"head"}};
  const std::vector<UnitSpec> units{{.params = {{.tensors = {tensor}}}}};
  const auto load = [&](const std::map<std::string, std::vector<float>>& tensors) {
    std::vector<float> values(2);
    stored_weights(write_tensors(dir, tensors), units, {"leftover"})(tensor, 0, values);
    return values;
  };
  CHECK(load({{"shared", {1, 2}}, {"head", {1, 2}}, {"leftover", {0}}}) == std::vector<float>{1, 2});
  CHECK(load({{"head", {3, 4}}}) == std::vector<float>{3, 4});
  CHECK_THROWS_WITH(load({{"other", {1, 2}}}), has("no tensor \"shared\""));
  CHECK_THROWS_WITH(load({{"shared", {1, 2, 3}}}), has("has the shape [3]"));
  CHECK_THROWS_WITH(load({{"shared", {1, 2}}, {"head", {1, 3}}}), has("stored values differ"));
  CHECK_THROWS_WITH(load({{"shared", {1, 2}}, {"adapter", {1}}}), has("no place for the tensor \"adapter\""));
}

TEST_CASE("A T5 configuration is read as transformers 4 and 5 write it, or refused by key") {
  const ScratchDir dir;
  const auto read = [&](const std::string& keys) {
    return read_t5_config(dir.write("config.json", "{" + keys + "}"));
  };
  const std::string t5 = R"("model_type": "t5", )";

  const T5Config old_flan =
      read(t5 + R"("feed_forward_proj": "gated-gelu", "tie_word_embeddings": false, "num_layers": 3)");
  CHECK((old_flan.own_head && !old_flan.scale_decoder_outputs && old_flan.num_decoder_layers == 3));
  CHECK((old_flan.activation.gated && old_flan.activation.function == Activation::kGeluTanh));
  T5Config new_flan =
      read(t5 + R"("tie_word_embeddings": true, "scale_decoder_outputs": false, "torch_dtype": "bfloat16")");
  CHECK_FALSE(new_flan.scale_decoder_outputs);
  new_flan.own_head = true;
  const json exported = json::parse(exported_json(new_flan));
  CHECK((exported["tie_word_embeddings"] == false && exported["torch_dtype"] == "float32"));

  CHECK_THROWS_WITH(read(R"("model_type": "bert")"), has("\"bert\""));
  CHECK_THROWS_WITH(read(t5 + R"("feed_forward_proj": "gated-mish")"),
                    has("\"feed_forward_proj\" is \"gated-mish\""));
  CHECK_THROWS_WITH(read(t5 + R"("d_model": 0)"), has("\"d_model\" is 0"));
  CHECK_THROWS_WITH(read(t5 + R"("num_layers": 1e12)"), has("\"num_layers\""));
  CHECK_THROWS_WITH(read(t5 + R"("dropout_rate": "0.1")"), has("\"dropout_rate\""));
  CHECK_THROWS_WITH(read(t5 + R"("eos_token_id": [1, 40000])"), has("\"eos_token_id\""));
}

TEST_CASE("A new model's weights have their stated spread, whichever range is asked for") {
  const TensorSpec tensor{"w", {100'000}, 1, 0.5};
  const at::Tensor whole = at::empty({100'000});
  random_weights(7)(tensor, 0, {whole.data_ptr<float>(), 100'000});
  CHECK(whole.mean().item<double>() == Approx(1).margin(0.01));
  CHECK(whole.std().item<double>() == Approx(0.5).margin(0.01));
  const auto value_at_123 = [&](uint64_t seed) {
    float value = 0;
    random_weights(seed)(tensor, 123, {&value, 1});
    return value;
  };
  CHECK(value_at_123(7) == whole[123].item<float>());
  CHECK(value_at_123(8) != value_at_123(7));
}

}  // namespace strain::test
