#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/job.h"
#include "trainer/data/sampler.h"
#include "trainer/kernels/random.h"
#include "trainer/models/batch.h"
#include "trainer/models/families.h"
#include "trainer/pretrained/weights.h"
#include "trainer/selftest/checks.h"
#include "trainer/zero/engine.h"

namespace strain::selftest {
namespace {

constexpr int64_t kSteps = 4;
constexpr int64_t kVocabulary = 97;  // odd, as many real ones are

// The models use smooth activations, because at ReLU's kink one rounding error can change a gradient by far
// more than its own size.
Model tiny_model(const std::string& type) {
  Fields fields("the self-test's model");
  fields.set("model_type", type);
  const auto set = [&](std::initializer_list<const char*> keys, std::string_view value) {
    for (const char* key : keys) fields.set(key, value);
  };
  set({"vocab_size"}, std::to_string(kVocabulary));
  set({"d_model", "hidden_size", "n_embd"}, "64");
  set({"d_kv", "head_dim"}, "16");
  set({"d_ff", "intermediate_size", "n_inner"}, "128");
  set({"num_layers", "num_hidden_layers", "n_layer", "num_key_value_heads"}, "2");
  set({"num_heads", "num_attention_heads", "n_head"}, "4");
  set({"feed_forward_proj"}, "gated-gelu");
  if (type == "btlm") set({"position_embedding_type"}, "alibi");
  if (type == "btlm") set({"activation_function"}, "swiglu");
  return make_model(fields, [](const auto&, const auto&) { return false; });
}

struct Variant {
  const char* name;
  DType precision = DType::kFp32;
  ZeroSettings zero;
  int64_t accumulation = 1;
  bool recompute = false;
  const char* model_type = "t5";
};

// The lengths differ, so that attention has padding to mask.
ExampleList random_records(int64_t count, ModelKind kind) {
  const auto tokens = [](uint64_t key, uint64_t most) {
    std::vector<int32_t> ids(1 + key % most);
    for (size_t i = 0; i < ids.size(); ++i) ids[i] = static_cast<int32_t>(derive(key, i) % kVocabulary);
    return ids;
  };
  ExampleList data;
  for (int64_t i = 0; i < count; ++i) {
    Example example{tokens(derive(1, i), 40)};
    if (kind == ModelKind::kEncoderDecoder) example.target = tokens(derive(2, i), 9);
    // There are few distinct labels, so that four steps are enough to learn something.
    for (size_t place = 0; example.target.empty() && place < example.source.size(); ++place) {
      example.labels.push_back(place % 2 == 0 ? example.source[place] % 4 : kNoLabel);
    }
    data.append(example);
  }
  return data;
}

// Every step trains on all the records, so that the loss falls by far more than any tolerance.
std::vector<StepResult> train(const Variant& variant, int64_t record_count, Device& device,
                              Communicator& ranks) {
  const Model model = tiny_model(variant.model_type);
  const ExampleList data = random_records(record_count, model.kind);
  const int64_t parts = ranks.size() * variant.accumulation, micro_size = (data.size() + parts - 1) / parts;
  const Settings settings{.precision = variant.precision,
                          .activations = {variant.recompute ? kAllLayers : 0},
                          .zero = variant.zero,
                          .batch = {micro_size, variant.accumulation, micro_size * parts},
                          .adam = {.epsilon = 1e-4, .weight_decay = 0.1},
                          .loss_scale = {.initial = 256},
                          .schedule = [](int64_t, int64_t) { return 2e-3; },
                          .betas = [](int64_t) { return std::pair(0.9, 0.999); }};
  const Plan plan = plan_training(model.units, settings, ranks.size(), device);
  Engine engine(model, plan, settings, device, ranks, random_weights(1));

  const std::vector<int64_t> records = Sampler(data.size(), std::nullopt).records_from(0, data.size());
  const Share share{ranks.rank(), ranks.size(), variant.accumulation, micro_size};
  std::vector<StepResult> steps(kSteps);
  for (StepResult& step : steps) {
    step = engine.step(
        make_step(model, data, records, share, {torch_device(device), engine.loss_scale()}).mine, kSteps);
  }
  return steps;
}

std::vector<StepResult> train_alone_on_host(const char* model_type, int64_t record_count) {
  const auto job = single_rank_job();
  const auto host = open_host_device();
  return train({.model_type = model_type}, record_count, *host, *connect(*job, *host));
}

Finding compare(const std::vector<StepResult>& found, const std::vector<StepResult>& expected,
                DType precision) {
  const double bound = precision == DType::kFp32 ? 1e-4 : precision == DType::kFp16 ? 1e-2 : 5e-2;
  if (!(expected.back().loss < 0.85 * expected.front().loss)) {
    return {false, fmt::format("on the host the loss only goes from {:.3f} to {:.3f}", expected.front().loss,
                               expected.back().loss)};
  }
  WorstError worst;
  for (int64_t i = 0; i < kSteps; ++i) {
    worst.add(std::abs(found[i].loss / expected[i].loss - 1), bound, fmt::format("step {}'s loss", i + 1));
    worst.add(std::abs(found[i].grad_norm / expected[i].grad_norm - 1), bound,
              fmt::format("step {}'s gradient norm", i + 1));
  }
  return worst.finding();
}

}  // namespace

std::vector<Check> training_checks(Device& device, Communicator& ranks) {
  const std::array<Variant, 9> variants{{
      {"ZeRO-0"},
      {"ZeRO-2, offload", DType::kFp32, {2, Offload::kCpu}, 2},
      {"ZeRO-3, recomputation", DType::kFp32, {3}, 1, true},
      {"ZeRO-1, fp16", DType::kFp16, {1}},
      {"ZeRO-2, bf16", DType::kBf16, {2}, 2},
      {"ZeRO-3, offload, bf16", DType::kBf16, {3, Offload::kCpu, Offload::kCpu}},
      {"BERT, fp16", DType::kFp16, {2, Offload::kCpu}, 1, false, "bert"},
      {"BTLM, bf16", DType::kBf16, {2}, 1, true, "btlm"},
      {"Qwen3, bf16", DType::kBf16, {3}, 1, false, "qwen3"},
  }};
  const int64_t records = std::clamp(2 * ranks.size(), 8, 256);
  std::vector<Check> checks;
  for (const Variant& variant : variants) {
    if (!supports(device, variant.precision)) continue;
    checks.push_back({fmt::format("train: {}", variant.name), [=, &device, &ranks] {
                        return compare(train(variant, records, device, ranks),
                                       train_alone_on_host(variant.model_type, records), variant.precision);
                      }});
  }
  return checks;
}

}  // namespace strain::selftest
