// Compares each family with transformers, on the same weights.
#include <ATen/ops/empty.h>

#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/unit/compute/test_engine.h"
#include "trainer/generate/generate.h"
#include "trainer/models/families.h"
#include "trainer/pretrained/weights.h"
#include "trainer/remote/fetch.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

void ask_transformers(const Command& arguments) {
  run_ok(Command{python(), "-B", source_dir() / "tests/models/answers.py"} + arguments);
}

at::Tensor stored(const TensorReader& reader, const std::string& name) {
  at::Tensor values = at::empty(reader.shapes().at(name)).view(-1);
  reader.read(name, 0, {values.data_ptr<float>(), static_cast<size_t>(values.numel())});
  return values;
}

struct Loaded {
  explicit Loaded(const fs::path& folder) : config(Fields::read(folder / "config.json", "")) {
    const auto reader = std::make_shared<TensorReader>(folder);
    model = make_model(config,
                       [&](const auto& a, const auto& b) { return stored_tensors_differ(*reader, a, b); });
    weights = stored_weights(reader, model.units, {model.unused_tensors}).source;
  }

  Fields config;
  Model model;
  WeightSource weights;
  std::unique_ptr<Job> job = single_rank_job();
  std::unique_ptr<Device> device = open_host_device();
  std::unique_ptr<Communicator> communicator = connect(*job, *device);
};

// The last two of a causal model's sequences are packed into one record.
ExampleList examples_of(const json& batch, ModelKind kind) {
  std::vector<Example> examples;
  for (size_t i = 0; i < batch["source"].size(); ++i) {
    Example& example = examples.emplace_back(batch["source"][i].get<std::vector<int32_t>>());
    (kind == ModelKind::kEncoderDecoder ? example.target : example.labels) =
        batch["labels"][i].get<std::vector<int32_t>>();
    if (kind != ModelKind::kDecoder) continue;
    example.labels.erase(example.labels.begin());
    example.labels.push_back(kNoLabel);
  }
  if (kind == ModelKind::kDecoder) {
    const Example last = examples.back();
    examples.pop_back();
    Example& packed = examples.back();
    packed.lengths = {std::ssize(packed.source), std::ssize(last.source)};
    packed.source.insert(packed.source.end(), last.source.begin(), last.source.end());
    packed.labels.insert(packed.labels.end(), last.labels.begin(), last.labels.end());
  }
  ExampleList list;
  for (const Example& example : examples) list.append(example);
  return list;
}

void check_gradients(Loaded& loaded, const fs::path& answers, bool recompute,
                     Padding padding = Padding::kNone) {
  const TensorReader exact(answers / "exact.safetensors"), theirs(answers / "fp32.safetensors");
  // Without momentum or clipping, Adam's first moment is the gradient.
  Settings settings = constant_rate(0, 0);
  settings.max_grad_norm = 0;
  settings.activations.recomputed_layers = recompute ? kAllLayers : 0;
  settings.zero.stage = recompute ? 3 : 0;
  TestEngine engine(*loaded.communicator, *loaded.device, loaded.model, settings, loaded.weights, padding);
  const StepResult step = engine.step(
      examples_of(json::parse(contents(answers / "batch.json")), loaded.model.kind), std::nullopt);
  // fp32 cannot give six digits of a small loss over a large vocabulary, so transformers' own error is
  // allowed.
  const auto loss = stored(exact, "loss").item<double>();
  CHECK(step.loss ==
        Approx(loss).epsilon(1e-6).margin(std::abs(stored(theirs, "loss").item<double>() - loss)));

  CHECK(engine.nonzero_padding(State::kMean) == 0);
  auto gradients = engine.tensors(State::kMean);
  for (const UnitSpec& unit : loaded.model.units) {
    for (const ParamSpec& param : unit.params) {
      if (param.constant) CHECK_FALSE(gradients.extract(param.tensors[0].name).mapped().any().item<bool>());
    }
  }
  REQUIRE(gradients.size() + 1 == exact.shapes().size());
  // Without RoPE, the true gradient of the keys' bias is zero, so its error is measured against the norm of
  // the whole gradient.
  const auto error = [&](const at::Tensor& found, const std::string& name) {
    const at::Tensor expected = stored(exact, name);
    const auto size = expected.norm().item<double>();
    const bool is_zero =
        name.ends_with("key.bias") || (name.ends_with("k_proj.bias") && size < 1e-6 * step.grad_norm);
    return found.sub(expected).norm().item<double>() / (is_zero ? step.grad_norm : size);
  };
  double their_worst = 0;
  for (const auto& [name, gradient] : gradients)
    their_worst = std::max(their_worst, error(stored(theirs, name), name));
  REQUIRE(their_worst < 1e-3);
  for (const auto& [name, gradient] : gradients) {
    INFO(name);
    CHECK(error(gradient, name) < 4 * their_worst);
  }
}

// transformers continues each prompt alone and without a KV cache, while strain takes them in one batch.
void check_texts(Loaded& loaded, const json& expected, Padding padding) {
  const Plan plan = plan_inference(loaded.model.units, DType::kFp32, padding);
  Parameters parameters(loaded.model.units, plan, *loaded.device, 0, loaded.weights);
  Inference inference(loaded.model, parameters, *loaded.device, *loaded.communicator);
  for (const json& text : expected["texts"]) {
    INFO(text["settings"].dump());
    Fields settings("");
    for (const auto& [key, value] : text["settings"].items()) settings.set(key, value.dump());
    const Decoding decoding =
        resolve_decoding({}, loaded.config, &settings, loaded.model.dimensions.vocabulary);
    CHECK(continue_prompts(inference, decoding, expected["prompts"], std::array<uint64_t, 3>{}) ==
          text["answers"].get<TokenLists>());
  }
}

// Both sides are random samples, so their statistics may differ by five standard errors.
void check_new_weights(const Model& model, const fs::path& folder) {
  const WeightSource theirs =
      stored_weights(std::make_shared<TensorReader>(folder), model.units, {model.unused_tensors}).source;
  for (const UnitSpec& unit : model.units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors) {
        INFO(tensor.name);
        const at::Tensor ours = at::empty({tensor.numel()}), expected = at::empty({tensor.numel()});
        theirs(tensor, 0, {expected.data_ptr<float>(), static_cast<size_t>(expected.numel())});
        random_weights(1)(tensor, 0, {ours.data_ptr<float>(), static_cast<size_t>(ours.numel())});
        const double error = 5 * tensor.deviation / std::sqrt(tensor.numel()) + 1e-7;
        CHECK(ours.mean().item<double>() ==
              Approx(expected.mean().item<double>()).margin(std::sqrt(2) * error));
        CHECK(ours.std(false).item<double>() == Approx(expected.std(false).item<double>()).margin(error));
        CHECK(ours.eq(0).equal(expected.eq(0)));
      }
    }
  }
}

// The texts have unequal lengths, and both the source and the target reach past the last bucket of T5's
// relative bias.
void check_pretrained(const std::string& name) {
  const fs::path folder = fetch_model(name, {.weights = true, .tokenizer = true}, "", [](auto) {}).path;
  const Tokenizer tokenizer(folder);
  std::string report = "summarize:";
  for (int night = 1; night <= 9; ++night) {
    report += " On night " + std::to_string(night) + " the scheduler started " + std::to_string(night * 37) +
              " jobs, and no node was drained.";
  }
  Loaded loaded(folder);
  json batch{{"source",
              {tokenizer.encode(report), tokenizer.encode("Repeat the report."),
               tokenizer.encode("translate English to German: Good morning.")}}};
  REQUIRE(batch["source"][0].size() > 130);
  batch["labels"] = batch["source"];
  // An encoder that sees every token has a loss so near zero that it is mostly rounding error.
  for (json& ids : batch["source"]) {
    for (size_t i = 2; loaded.model.kind == ModelKind::kEncoder && i < ids.size(); i += 3)
      ids[i] = tokenizer.roles().mask.value();
  }
  if (loaded.model.kind == ModelKind::kEncoderDecoder) {
    batch["labels"] = {tokenizer.encode("The cluster ran for nine nights without a fault."),
                       tokenizer.encode(report, 133), tokenizer.encode("Guten Morgen.")};
  }
  const ScratchDir dir;
  dir.write("batch.json", batch.dump());
  ask_transformers({dir.path(), folder});
  check_gradients(loaded, dir.path(), /*recompute=*/false);
}

}  // namespace

TEST_CASE("On odd shapes each family starts, learns and generates as in transformers") {
  const ScratchDir dir;
  ask_transformers({dir.path()});
  int kinds = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(dir.path())) {
    const fs::path& folder = entry.path();
    INFO(folder.filename());
    Loaded loaded(folder);
    for (const Padding padding : {Padding::kNone, Padding::kForTensorCores}) {
      CAPTURE(padding);
      for (const bool recompute : {false, true}) check_gradients(loaded, folder, recompute, padding);
      if (loaded.model.kind != ModelKind::kEncoder)
        check_texts(loaded, json::parse(contents(folder / "texts.json")), padding);
    }
    if (folder.filename() != "btlm") check_new_weights(loaded.model, folder / "new");
    ++kinds;
  }
  CHECK(kinds > 0);
}

TEST_CASE("The loss and every gradient of t5-small match transformers") {
  check_pretrained("google-t5/t5-small");
}
TEST_CASE("The loss and every gradient of flan-t5-small match transformers") {
  check_pretrained("google/flan-t5-small");
}
TEST_CASE("The loss and every gradient of bert-base-cased match transformers") {
  check_pretrained("google-bert/bert-base-cased");
}
TEST_CASE("The loss and every gradient of gpt2 match transformers") {
  check_pretrained("openai-community/gpt2");
}
TEST_CASE("The loss and every gradient of the published encoders match transformers", "[full]") {
  check_pretrained(
      GENERATE("FacebookAI/roberta-base", "FacebookAI/xlm-roberta-base", "answerdotai/ModernBERT-base"));
}
TEST_CASE("The loss and every gradient of SmolLM2 match transformers", "[full]") {
  check_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct");
}

}  // namespace strain::test
