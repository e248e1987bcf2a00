#include "trainer/models/decoder/decoder.h"

#include <ATen/ops/cat.h>
#include <fmt/core.h>

#include "trainer/models/rope_table.h"
#include "trainer/models/specs.h"
#include "trainer/ops/residual_norm.h"

namespace strain::decoder {
namespace {

// Where a value is: a block's whole output, or the columns of it from `first_column` to `end_column`. A block
// has one output, so a layer that shares a value appends that to its hidden states.
struct Place {
  size_t block;
  int64_t first_column = 0, end_column = INT64_MAX;

  at::Tensor within(const at::Tensor& output) const {
    if (first_column == 0 && end_column == INT64_MAX) return output;
    return output.slice(1, first_column, end_column).contiguous();
  }
};

at::Tensor embed_tokens(const Decoder& d, Scope& scope, Weights w, BlockInputs) {
  const at::ScalarType type = w["words"].value.scalar_type();
  return scope.with_noise(
      scaled(ops::embed(w["words"], scope.tokens().ids, type, d.padding), d.embedding_scale));
}

// The hidden states within a layer. A sublayer's result is added to them only when they are next read, so
// that one kernel can add it and apply the next norm.
class ResidualStream {
 public:
  explicit ResidualStream(at::Tensor states) : states_(std::move(states)) {}

  const at::Tensor& states() {
    if (update_.defined()) states_ = states_.add(std::exchange(update_, {}));
    return states_;
  }

  at::Tensor normed(const Norm& norm, const Weight& weight) {
    ops::NormedStream both =
        ops::add_and_norm(states_, std::exchange(update_, {}), weight, norm.epsilon, norm.offset);
    states_ = std::move(both.stream);
    return std::move(both.normed);
  }

  void add(const Decoder& d, const at::Tensor& y, Scope& scope) {
    if (d.residual_dropout != 0 || ops::is_placeholder(y)) {
      states_ = scope.drop(scaled(y, d.residual_scale), d.residual_dropout, states());
    } else if (d.residual_scale != 1) {
      states_ = states().add(y, d.residual_scale);
    } else {
      update_ = y;
    }
  }

 private:
  at::Tensor states_, update_;
};

void run_sublayer(const Decoder& d, const Sublayer& sublayer, ResidualStream& stream, LayerContext& context) {
  const auto& [before, part, after] = sublayer;
  const Weights& w = context.weights;
  at::Tensor y = part.forward(before.empty() ? stream.states() : stream.normed(d.norm, w[before]), context);
  if (!after.empty()) y = d.norm(y, w[after]);
  stream.add(d, y, context.scope);
}

at::Tensor run_layer(const Decoder& d, const Layer& layer, at::Tensor input, LayerContext& context) {
  ResidualStream stream(std::move(input));
  for (const Sublayer& sublayer : layer) {
    context.ends_layer = &sublayer == &layer.back() && sublayer.norm_after.empty();
    run_sublayer(d, sublayer, stream, context);
  }
  at::Tensor x = stream.states();
  if (!d.layer_scale.empty()) x = x.mul(context.weights[d.layer_scale].unpadded().value);
  return context.output.defined() ? at::cat({x, context.output}, 1) : x;
}

UnitSpec unit_of_layer(const Decoder& d, const Layer& layer, const std::string& path) {
  UnitSpec unit;
  const LayerParameters parameters{unit, path, d.deviation};
  for (const auto& [before, part, after] : layer) {
    if (!before.empty()) d.norm.add_to(parameters, before, d.width);
    part.add_parameters(parameters);
    if (!after.empty()) d.norm.add_to(parameters, after, d.width);
  }
  if (!d.layer_scale.empty())
    unit.add(d.layer_scale, {{TensorSpec{path + d.layer_scale, {1}, 1}}, /*decay=*/false, /*constant=*/true});
  return unit;
}

// A sublayer keeps its input, the result of the norm before it, and the input of the norm after it. The first
// sublayer's input is counted elsewhere.
LayerCost cost_of_layer(const Layer& layer) {
  LayerCost cost;
  for (const Sublayer& each : layer) {
    cost.push_back(kept_states_cost((&each == &layer.front() ? 0 : 1) + (each.norm_before.empty() ? 0 : 1)));
    cost.insert(cost.end(), each.part.cost.begin(), each.part.cost.end());
    if (!each.norm_after.empty()) cost.push_back(kept_states_cost(1));
  }
  return cost;
}

class Builder {
 public:
  explicit Builder(const Decoder& decoder)
      : d_(decoder),
        model_{.kind = ModelKind::kDecoder,
               .dimensions = {.vocabulary = decoder.vocabulary, .width = decoder.width},
               .positions = decoder.positions},
        blocks_(model_, decoder) {}

  Model finish() && {
    add_embedding();
    for (const SharedInput& input : d_.shared_inputs) add_shared_input(input);
    Place states = places_.at(kEmbeddings);
    for (size_t i = 0; i < d_.layers.size(); ++i) states = add_layer(i, states);
    add_head(states);
    allow_spelling(model_.units, "model.", "");
    return std::move(model_);
  }

 private:
  using Body = std::function<at::Tensor(const Decoder&, LayerContext&, BlockInputs)>;

  // Appends a block with a new unit. Its inputs are `inputs`, followed by the shared values of these names.
  size_t add_block(UnitSpec unit, std::vector<size_t> inputs, const std::vector<std::string>& names,
                   Body body) {
    std::map<std::string, std::pair<size_t, Place>> sources;
    for (const std::string& name : names) {
      if (sources.try_emplace(name, inputs.size(), places_.at(name)).second)
        inputs.push_back(places_.at(name).block);
    }
    model_.units.push_back(std::move(unit));
    return blocks_.add(
        model_.units.size() - 1, std::move(inputs),
        [sources, body = std::move(body)](const Decoder& d, Scope& scope, Weights w, BlockInputs in) {
          LayerContext context{scope, w};
          for (const auto& [name, source] : sources)
            context.shared[name] = {source.second.within(in[source.first]), source.second.block};
          return body(d, context, in);
        });
  }

  void add_embedding() {
    TensorSpec words = token_table("model.embed_tokens", d_.vocabulary, d_.width, d_.deviation, d_.padding);
    if (d_.tied) words.aliases = {"lm_head.weight"};
    model_.units.push_back({.persistent = true});
    model_.units[0].add("words", {{words}});
    for (const auto& [name, rope] : d_.ropes) {
      model_.positions = std::max(*model_.positions, rope.positions());
      if (rope.longest_short_sequence()) model_.longest_short_sequence = rope.longest_short_sequence();
      const auto table = [key = name](const Decoder& d, Scope& scope, Weights, BlockInputs) {
        return rope_table(d.ropes.at(key), scope);
      };
      places_[name] = {blocks_.add(0, {}, table)};
    }
    places_[kEmbeddings] = {blocks_.add(0, {}, embed_tokens)};
  }

  void add_shared_input(const SharedInput& input) {
    const auto body = [forward = input.forward](const Decoder&, LayerContext& context, BlockInputs) {
      return forward(context);
    };
    places_[input.name] = {add_block(input.unit, {}, input.inputs, body)};
    model_.dimensions.layers.push_back({input.cost});
    ++model_.dimensions.shared_inputs;
  }

  // Returns the place of the layer's hidden states.
  Place add_layer(size_t index, Place states) {
    const Layer& layer = d_.layers[index];
    const std::string path = fmt::format("model.layers.{}.", index);
    std::vector<std::string> names;
    for (const Sublayer& each : layer)
      names.insert(names.end(), each.part.inputs.begin(), each.part.inputs.end());
    const size_t block = add_block(unit_of_layer(d_, layer, path), {states.block}, names,
                                   [index, states](const Decoder& d, LayerContext& context, BlockInputs in) {
                                     return run_layer(d, d.layers[index], states.within(in[0]), context);
                                   });
    model_.blocks[block].is_layer = true;
    model_.dimensions.layers.push_back(cost_of_layer(layer));
    model_.unused_tensors.insert(path + "self_attn.rotary_emb.inv_freq");
    for (const Sublayer& each : layer) {
      if (each.part.output.empty()) continue;
      places_[each.part.output] = {.block = block, .first_column = d_.width};
      return {.block = block, .end_column = d_.width};
    }
    return {block};
  }

  void add_head(Place states) {
    if (!d_.tied) {
      model_.units.push_back({.persistent = true, .shares_gradient_with = 0});
      model_.units.back().add("head", {{token_table("lm_head", d_.vocabulary, d_.width, d_.deviation)}});
    }
    const size_t unit = d_.tied ? 0 : model_.units.size() - 1;
    d_.norm.add_to({model_.units[unit], "model."}, "norm", d_.width);
    blocks_.add_last(
        unit, {states.block}, [states](const Decoder& d, Scope& scope, Weights w, BlockInputs in) {
          const at::Tensor x = d.norm(scope.predicting(states.within(in[0])), w["norm"]);
          return ModelOutput{
              scaled(x, d.logit_scale), {w.linear(d.tied ? "words" : "head"), d.logit_soft_cap}, w};
        });
  }

  const Decoder& d_;
  Model model_;
  BlockList<Decoder> blocks_;
  std::map<std::string, Place> places_;
};

}  // namespace

Layer norms_before(Part mixer, Part feed_forward) {
  return {{"input_layernorm", std::move(mixer)}, {"post_attention_layernorm", std::move(feed_forward)}};
}

Layer norms_after(Part mixer, Part feed_forward) {
  return {{"", std::move(mixer), "post_attention_layernorm"},
          {"", std::move(feed_forward), "post_feedforward_layernorm"}};
}

Layer norms_around(Part mixer, Part feed_forward) {
  return {{"input_layernorm", std::move(mixer), "post_attention_layernorm"},
          {"pre_feedforward_layernorm", std::move(feed_forward), "post_feedforward_layernorm"}};
}

Model build(const Decoder& decoder) { return Builder(decoder).finish(); }

}  // namespace strain::decoder
