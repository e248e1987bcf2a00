#include "trainer/models/decoder/attention.h"

#include <ATen/ops/cat.h>

#include "trainer/models/costs/attention.h"
#include "trainer/ops/head_rotation.h"

namespace strain::decoder {
namespace {

constexpr const char *kQueryNorm = "self_attn.q_norm", *kKeyNorm = "self_attn.k_norm";

int64_t query_columns(const Attention& a) { return a.heads * a.head_width; }
int64_t key_columns(const Attention& a) { return a.takes_keys.empty() ? a.key_heads * a.head_width : 0; }

// Returns the modules that project the layer's input, with their sizes.
LayerParameters::Outputs projections_of(const Attention& a) {
  if (a.stored_stacked) return {{"self_attn.qkv_proj", query_columns(a) + 2 * key_columns(a)}};
  LayerParameters::Outputs outputs{{"self_attn.q_proj", (a.gated ? 2 : 1) * query_columns(a)}};
  if (!a.takes_keys.empty()) return outputs;
  outputs.emplace_back("self_attn.k_proj", key_columns(a));
  if (!a.keys_are_values) outputs.emplace_back("self_attn.v_proj", key_columns(a));
  return outputs;
}

bool has_plain_projections(const Attention& a) {
  return !a.gated && !a.keys_are_values && !a.normalizes_values;
}

// Returns whether project() leaves the norms of the queries and keys to rotated().
bool norms_go_with_rope(const Attention& a) {
  return a.qk_norm == Attention::QkNorm::kEachHead && has_plain_projections(a) && !a.rope.empty() &&
         a.takes_keys.empty();
}

bool uses_projections_as_they_are(const Attention& a) {
  return norms_go_with_rope(a) || (a.qk_norm == Attention::QkNorm::kNone && has_plain_projections(a));
}

struct Projected {
  at::Tensor qkv;  // each row's queries, followed by its keys and values if the layer has its own
  at::Tensor gate;
};

Projected project(const Attention& a, const at::Tensor& x, const Weights& w) {
  const at::Tensor all = ops::linear(x, w.linear("qkv"));
  if (uses_projections_as_they_are(a)) return {all};

  std::vector<int64_t> sizes;
  for (const auto& [module, size] : projections_of(a)) sizes.push_back(size);
  std::vector<at::Tensor> parts = all.split_with_sizes(sizes, 1);
  Projected result;
  if (a.gated) {
    const std::vector<at::Tensor> halves = parts[0].unflatten(1, {a.heads, 2, a.head_width}).unbind(2);
    parts[0] = halves[0].flatten(1);
    result.gate = halves[1].sigmoid().flatten(1);
  }
  const bool has_keys = parts.size() > 1;
  if (has_keys && a.keys_are_values) parts.push_back(parts[1]);
  if (a.qk_norm != Attention::QkNorm::kNone) {
    const auto normalize = [&](at::Tensor& part, const char* name) {
      part = a.norm(part, w[name], a.qk_norm == Attention::QkNorm::kEachHead ? a.head_width : part.size(1));
    };
    normalize(parts[0], kQueryNorm);
    if (has_keys) normalize(parts[1], kKeyNorm);
  }
  if (has_keys && a.normalizes_values) parts[2] = a.norm(parts[2], {}, a.head_width);
  result.qkv = has_keys ? at::cat(parts, 1) : parts[0].contiguous();
  return result;
}

at::Tensor rotated(const Attention& a, const at::Tensor& qkv, const LayerContext& context) {
  const at::Tensor cos_sin = context.shared.at(a.rope).tensor.detach();
  if (!a.takes_keys.empty()) return ops::rotate(qkv, cos_sin, a.heads, a.head_width);
  std::optional<ops::HeadNorms> norms;
  if (norms_go_with_rope(a))
    norms = {context.weights[kQueryNorm], context.weights[kKeyNorm], a.norm.epsilon, a.norm.offset};
  return ops::rotate_heads(qkv, cos_sin, {a.heads, a.key_heads, a.head_width}, norms);
}

at::Tensor with_grown_queries(const Attention& a, const at::Tensor& qkv, const Scope& scope) {
  const auto [gain, period] = a.query_growth;
  if (gain == 0 || scope.max_length() <= period) return qkv;
  const at::Tensor periods = scope.tokens().positions().div(period, "floor").to(at::kFloat);
  const at::Tensor factors = periods.log1p().mul_(gain).add_(1).to(qkv.scalar_type()).unsqueeze(1);
  const std::vector<at::Tensor> parts = qkv.tensor_split({query_columns(a), qkv.size(1)}, 1);
  return at::cat({parts[0].mul(factors), parts[1]}, 1);
}

// Counts what project() and the gate keep besides what attention itself does.
Footprint copies_memory(const Attention& a, const PassSizes& pass) {
  const double queries = pass.per_token(to_real(query_columns(a)));
  const double keys = pass.per_token(to_real(key_columns(a)));
  const bool keeps_values =
      a.normalizes_values || (pass.on_gpu() && norms_go_with_rope(a) && ops::fuses_head_norms(a.head_width));
  return {(a.qk_norm != Attention::QkNorm::kNone ? queries + keys : 0) + (keeps_values ? keys : 0) +
          (a.gated ? 2 * queries : 0)};
}

}  // namespace

void Attention::add_parameters(const LayerParameters& layer) const {
  layer.add_linear("qkv", projections_of(*this), width, qkv_bias);
  if (qk_norm != QkNorm::kNone) {
    const bool each = qk_norm == QkNorm::kEachHead;
    norm.add_to(layer, kQueryNorm, each ? head_width : query_columns(*this));
    if (takes_keys.empty()) norm.add_to(layer, kKeyNorm, each ? head_width : key_columns(*this));
  }
  if (sinks) {
    const TensorSpec scores{layer.path + "self_attn.sinks", {heads}, 0, static_cast<float>(layer.deviation)};
    layer.unit.add("sinks", {{scores}});
  }
  layer.add_linear("attention_out", {{"self_attn.o_proj", width}}, query_columns(*this), output_bias);
}

at::Tensor Attention::forward(const at::Tensor& x, LayerContext& context) const {
  Scope& scope = context.scope;
  auto [qkv, gate] = project(*this, x, context.weights);
  if (!rope.empty()) qkv = rotated(*this, qkv, context);
  qkv = with_grown_queries(*this, qkv, scope);
  if (!gives_keys.empty()) context.output = qkv.slice(1, query_columns(*this));

  ops::AttentionInputs inputs{.queries = qkv};
  if (sinks) inputs.sinks = ops::tracked(context.weights["sinks"]);
  const ops::AttentionShape shape{.heads = heads,
                                  .causal = true,
                                  .dropout = scope.dropout(dropout),
                                  .group = heads / key_heads,
                                  .scale = scale,
                                  .window = window,
                                  .soft_cap = soft_cap};
  at::Tensor attended;
  if (takes_keys.empty()) {
    attended = scope.self_attention(inputs, shape);
  } else {
    const SharedValue& given = context.shared.at(takes_keys);
    inputs.keys_values = given.tensor;
    attended = scope.attention_to_keys_of(given.block, inputs, shape);
  }
  return ops::linear(gated ? attended.mul(gate) : attended, context.weights.linear("attention_out"));
}

LayerCost Attention::cost() const {
  PartCost core = attention_cost({.width = width,
                                  .heads = heads,
                                  .key_heads = key_heads,
                                  .head_width = head_width,
                                  .causal = true,
                                  .window = window,
                                  .soft_cap = soft_cap != 0,
                                  .sinks = sinks,
                                  .drops = dropout > 0});
  core.matrix_numel = width * query_columns(*this);
  for (const auto& [module, size] : projections_of(*this)) core.matrix_numel += width * size;
  core.cache_numel = 2 * key_columns(*this);
  core.shared_width = gives_keys.empty() ? 0 : core.cache_numel;
  return {{[part = *this](const PassSizes& pass) { return copies_memory(part, pass); }}, core};
}

std::vector<std::string> Attention::inputs() const {
  std::vector<std::string> names{rope, takes_keys};
  std::erase(names, "");
  return names;
}

}  // namespace strain::decoder
