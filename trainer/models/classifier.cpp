#include "trainer/models/classifier.h"

#include "trainer/models/model.h"
#include "trainer/models/specs.h"

namespace strain {
namespace {

UnitSpec& head_unit_of(Model& model) { return model.units[model.blocks.back().unit]; }

}  // namespace

int64_t Classifier::pooled_position(std::span<const int32_t> ids) const {
  int64_t position = pooling == Pooling::kLastToken ? std::ssize(ids) - 1 : 0;
  while (position > 0 && ids[position] == pad_token) --position;
  return position;
}

void make_classifier(Model& model, const Fields& config, Classifier classifier, bool keeps_stored_head) {
  if (model.fixed_pad_token) classifier.pad_token = model.fixed_pad_token;
  model.add_classifier(model, config, classifier);
  for (ParamSpec& param : head_unit_of(model).params) {
    if (!param.name.starts_with(kClassifierHead)) continue;
    param.tensors[0].may_be_absent = true;
    if (!keeps_stored_head) model.unused_tensors.insert(param.tensors[0].name);
  }
  model.dimensions.labelled_share = 0;  // no row gets logits over the vocabulary
  model.classifier = std::move(classifier);
}

// A decoder's last block needs no change, since it only looks up the head's weights by name.
void add_score_head(Model& model, const Fields& config, Classifier& classifier) {
  remove_language_head(model, "lm_head");
  const double deviation = config.real("initializer_range", 0.02, 0, 1000);
  head_unit_of(model).add(
      kClassifierHead,
      {{matrix("score", std::ssize(classifier.labels.names), model.dimensions.width, deviation)}});
}

void remove_language_head(Model& model, const std::string& module) {
  for (const char* name : {"head", "head.bias"}) remove_from_head(model, name);
  const std::string tied = module + ".weight";
  model.unused_tensors.insert(tied);
  for (ParamSpec& param : head_unit_of(model).params) std::erase(param.tensors[0].aliases, tied);
}

void remove_from_head(Model& model, std::string_view name) {
  UnitSpec& unit = head_unit_of(model);
  const std::optional<size_t> index = unit.find(name);
  if (!index) return;
  for (const TensorSpec& tensor : unit.params[*index].tensors) {
    model.unused_tensors.insert(tensor.name);
    model.unused_tensors.insert(tensor.aliases.begin(), tensor.aliases.end());
  }
  unit.params.erase(unit.params.begin() + static_cast<ptrdiff_t>(*index));
}

}  // namespace strain
