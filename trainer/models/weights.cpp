#include "trainer/models/weights.h"

#include <algorithm>

#include "trainer/ops/dropout_keys.h"
#include "trainer/ops/expert_linear.h"

namespace strain {
namespace {

// A block has 256 dropout sites. Its Scope numbers them from 0, and the adapters take the upper half.
constexpr uint64_t kSitesPerBlock = 256, kFirstAdapterSite = 128;

std::vector<ops::Adapter::Part> adapted_outputs(const ParamSpec& param, const Weight& weight) {
  const Weight::Lengths& padded = param.transposed ? weight.columns : weight.rows;
  std::vector<ops::Adapter::Part> parts;
  int64_t first = 0;
  for (size_t i = 0; i < param.tensors.size(); ++i) {
    const int64_t count =
        padded.empty() ? param.tensors[i].shape[param.transposed ? 1 : 0] : padded[2 * i] + padded[2 * i + 1];
    if (std::ranges::binary_search(param.adapter->parts, i)) parts.push_back({first, count});
    first += count;
  }
  return parts;
}

}  // namespace

ops::Linear Weights::linear(std::string_view name) const {
  const size_t index = unit_->find(name, kUntied).value_or(unit_->index_of(name));
  const std::optional<size_t> bias = unit_->find(name, ".bias");
  ops::Linear layer{take(index), bias ? take(*bias) : Weight()};
  if (unit_->params[index].adapter) layer.adapter = adapter_of(index);
  return layer;
}

ops::ExpertLinear Weights::experts(std::string_view name) const {
  const size_t index = unit_->index_of(name);
  const ParamSpec& param = unit_->params[index];
  const std::optional<size_t> bias = unit_->find(name, ".bias");
  ops::ExpertLinear layer{take(index), bias ? take(*bias) : Weight()};
  for (at::Tensor* view : {&layer.weight.value, &layer.weight.grad}) {
    if (param.transposed && view->defined()) *view = view->transpose(1, 2);
  }
  if (!param.adapter) return layer;
  const size_t a = unit_->index_of(name, kLoraA);
  const int64_t rank = unit_->params[a].tensors.front().shape[0] / layer.experts();
  layer.adapter = {.a = take(a),
                   .b = take(unit_->index_of(name, kLoraB)),
                   .scale = param.adapter->scale,
                   .experts = layer.experts(),
                   .stacked = param.tensors.front().experts.value().stacked,
                   .padded_in = layer.inputs(),
                   .padded_out = layer.outputs(),
                   .padded_rank = weights_[a].value.is_cpu() ? rank : (rank + 7) / 8 * 8};
  return layer;
}

ops::Adapter Weights::adapter_of(size_t index) const {
  const ParamSpec& param = unit_->params[index];
  const AdapterSpec& spec = param.adapter.value();
  ops::Adapter adapter{.a = take(unit_->index_of(param.name, kLoraA)),
                       .b = take(unit_->index_of(param.name, kLoraB)),
                       .parts = adapted_outputs(param, weights_[index]),
                       .scale = spec.scale};
  if (use_ == nullptr) return adapter;
  // A layer of the head sees only some of the block's rows, and uses as many keys as it has rows.
  const DropoutKeys& keys = param.reads_encoder ? *use_->source_keys : *use_->keys;
  adapter.dropout = keys.at(spec.dropout, use_->block * kSitesPerBlock + kFirstAdapterSite + index);
  return adapter;
}

}  // namespace strain
