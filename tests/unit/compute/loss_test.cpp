// Tests a task's own loss, a block's extra term and the named sums through the engine. The oracle is the same
// small model in plain ATen and fp64, on the whole batch at once.
#include "trainer/ops/loss.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/log_sigmoid.h>

#include "tests/unit/compute/ranks.h"
#include "tests/unit/compute/tensors.h"
#include "tests/unit/compute/test_engine.h"
#include "trainer/models/scope.h"
#include "trainer/models/specs.h"
#include "trainer/pretrained/weights.h"

namespace strain::test {
namespace {

constexpr int64_t kToyVocabulary = 13, kToyWidth = 6;

// The toy model has more layers than stage 3 has slots, so some weights are gathered again for the backward
// pass.
constexpr int kToyLayers = 3;

// Stands for a router's balancing loss.
at::Tensor penalty_of(const at::Tensor& scores) { return scores.softmax(1).square().sum(); }

// Not linear in the log-probabilities, like DPO's loss.
at::Tensor record_loss(const at::Tensor& log_probabilities) {
  return at::log_sigmoid(log_probabilities.mean().add(2)).neg();
}

std::string layer_name(int layer) { return "layer" + std::to_string(layer); }

// Each layer adds a penalty to the loss. So does a block whose output no other block reads.
Model toy_model() {
  const auto add_penalty = [](Scope& scope, const at::Tensor& scores) {
    const at::Tensor penalty = penalty_of(scores.to(at::kFloat)).div(scope.batch().step.tokens);
    scope.add_loss(penalty);
    scope.add_sum("penalty", penalty);
  };
  Model model{.units = {{.persistent = true}}, .kind = ModelKind::kDecoder, .sum_names = {"penalty"}};
  model.units[0].add("words", {{matrix("words", kToyVocabulary, kToyWidth, 1)}});
  BlockList blocks(model, 0);
  size_t x = blocks.add(0, {}, [](int, Scope& scope, Weights w, BlockInputs) {
    return ops::embed(w["words"], scope.tokens().ids, w["words"].value.scalar_type());
  });
  blocks.add(0, {x}, [=](int, Scope& scope, Weights, BlockInputs in) {
    add_penalty(scope, in[0]);
    return in[0].detach();
  });
  for (int layer = 0; layer < kToyLayers; ++layer) {
    model.units.emplace_back().add("mix", {{matrix(layer_name(layer), kToyWidth, kToyWidth, 0.5)}});
    x = blocks.add(1 + layer, {x}, [=](int, Scope& scope, Weights w, BlockInputs in) {
      const at::Tensor mixed = ops::linear(in[0], w.linear("mix"));
      add_penalty(scope, mixed);
      return mixed.tanh();
    });
  }
  blocks.add_last(0, {x}, [](int, Scope& scope, Weights w, BlockInputs in) {
    return ModelOutput{scope.predicting(in[0]), {w.linear("words")}, w};
  });
  return model;
}

// Every token of the toy records has a label, so the predicting rows are the sequences' rows.
LossResult mean_record_loss(const ModelOutput& output, Scope& scope) {
  const Batch& batch = scope.batch();
  const at::Tensor all =
      ops::label_log_probabilities(output.hidden, output.head, batch.labels, /*chunk_rows=*/3);
  scope.add_sum("log_probability", all.sum());
  scope.add_sum("labels", all.new_full({}, all.numel()));
  const std::span<const int64_t> starts = batch.source.sequences.starts();
  at::Tensor sum = all.new_zeros({});
  for (size_t i = 0; i + 1 < starts.size(); ++i)
    sum = sum.add(record_loss(all.slice(0, starts[i], starts[i + 1])));
  return sum.div(batch.step.records);
}

ExampleList toy_records(int count) {
  ExampleList data;
  for (int record = 0; record < count; ++record) {
    Example example;
    for (int place = 0; place < 2 + record * 3 % 5; ++place) {
      example.source.push_back(static_cast<int32_t>((5 * record + 3 * place) % kToyVocabulary));
      example.labels.push_back(static_cast<int32_t>((record + place * place) % kToyVocabulary));
    }
    data.append(example);
  }
  return data;
}

struct ToyAnswer {
  double loss;
  std::map<std::string, double> sums;
  std::map<std::string, at::Tensor> weights;  // each has its gradient
};

ToyAnswer toy_by_definition(const ExampleList& data, bool cross_entropy) {
  ToyAnswer answer{};
  for (const UnitSpec& unit : toy_model().units) {
    const TensorSpec& spec = unit.params[0].tensors[0];
    const at::Tensor values = at::empty(spec.shape);
    random_weights(3)(spec, 0, {values.data_ptr<float>(), static_cast<size_t>(values.numel())});
    answer.weights[spec.name] = values.to(at::kDouble).requires_grad_();
  }
  const at::Tensor& words = answer.weights["words.weight"];
  const auto as_tensor = [](const std::vector<int32_t>& ids) {
    return upload(std::vector<int64_t>(ids.begin(), ids.end()), at::kCPU);
  };
  at::Tensor penalty = words.new_zeros({}), of_records = penalty, log_probability = penalty;
  int64_t tokens = 0;
  for (int64_t record = 0; record < data.size(); ++record) {
    at::Tensor x = words.index_select(0, as_tensor(data[record].source));
    penalty = penalty.add(penalty_of(x));
    for (int layer = 0; layer < kToyLayers; ++layer) {
      const at::Tensor mixed = x.mm(answer.weights[layer_name(layer) + ".weight"].t());
      penalty = penalty.add(penalty_of(mixed));
      x = mixed.tanh();
    }
    const at::Tensor own =
        x.mm(words.t()).log_softmax(1).gather(1, as_tensor(data[record].labels).unsqueeze(1));
    of_records = of_records.add(record_loss(own));
    log_probability = log_probability.add(own.sum());
    tokens += x.size(0);
  }
  const at::Tensor loss =
      penalty.div(tokens).add(cross_entropy ? log_probability.div(-tokens) : of_records.div(data.size()));
  loss.backward();
  answer.loss = loss.item<double>();
  answer.sums = {{"penalty", penalty.div(tokens).item<double>()},
                 {"log_probability", cross_entropy ? 0 : log_probability.item<double>()},
                 {"labels", static_cast<double>(cross_entropy ? 0 : tokens)}};
  return answer;
}

// With no learning rate, momentum or clipping, Adam's first moment is the latest step's gradient.
void check_toy_steps(const Ranks& ranks, Settings settings, Padding padding, double bound) {
  settings.max_grad_norm = 0;
  settings.loss_scale.initial = 256;
  settings.batch = {6 / ranks.all->size() / 2, 2, 6};
  TestEngine engine(*ranks.all, *ranks.device, toy_model(), settings, random_weights(3), padding,
                    {"log_probability", "labels"});
  // A step of one record leaves the other ranks, and a micro-batch of the first, with none.
  for (const auto& [records, cross_entropy] : {std::pair{6, false}, {1, false}, {5, true}}) {
    INFO(records << " records");
    const ExampleList data = toy_records(records);
    const ToyAnswer expected = toy_by_definition(data, cross_entropy);
    const StepResult step =
        engine.step(data, std::nullopt, 1, cross_entropy ? mean_cross_entropy : mean_record_loss);
    CHECK(step.loss == Approx(expected.loss).epsilon(bound));
    CHECK(step.sums.size() == expected.sums.size());
    for (const auto& [name, sum] : expected.sums) CHECK(step.sums.at(name) == Approx(sum).epsilon(bound));
    for (const auto& [name, gradient] : engine.tensors(State::kMean)) {
      INFO(name);
      CHECK(relative_error(gradient, expected.weights.at(name).grad().flatten()) < bound);
    }
    CHECK(engine.nonzero_padding(State::kMean) == 0);
  }
}

}  // namespace

TEST_CASE("as a rank: a task's loss, blocks' terms and named sums", "[.]") {
  const Ranks ranks;
  // The bounds allow for a few dozen roundings. Only fp16 has a loss scale, which every term must follow.
  for (const auto& [precision, bound] : {std::pair{DType::kFp32, 1e-5}, {DType::kFp16, 1e-2}}) {
    for (const int stage : {1, 3}) {
      for (const bool recompute : {false, true}) {
        INFO(name_of(precision) << ", stage " << stage << ", recompute " << recompute);
        Settings settings = constant_rate(0, 0);
        settings.precision = precision;
        settings.zero.stage = stage;
        settings.activations.recomputed_layers = recompute ? kAllLayers : 0;
        check_toy_steps(ranks, settings, stage == 3 ? Padding::kForTensorCores : Padding::kNone, bound);
      }
    }
  }
}

TEST_CASE("A non-linear loss, blocks' terms and named sums match their definition on any number of ranks") {
  run_as_ranks(GENERATE(1, 3), "as a rank: a task's loss*");
}

TEST_CASE("An undeclared sum, or a loss that is no scalar or is a function of the fused loss, is refused") {
  const Ranks ranks;
  const auto step = [&](const Loss& loss) {
    Settings settings = constant_rate(0, 0);
    settings.batch = {2, 1, 2};
    TestEngine(*ranks.self, *ranks.device, toy_model(), settings, random_weights(3))
        .step(toy_records(2), std::nullopt, 1, loss);
  };
  CHECK_THROWS_WITH(step(mean_record_loss), has("\"log_probability\" is not declared"));
  CHECK_THROWS_WITH(step(next_token_logits), has("must be a scalar"));
  const Loss squared = [](const ModelOutput& output, Scope& scope) {
    return std::get<ops::LossTerm>(mean_cross_entropy(output, scope)).detached().square();
  };
  CHECK_THROWS_WITH(step(squared), has("has no gradient"));
}

}  // namespace strain::test
