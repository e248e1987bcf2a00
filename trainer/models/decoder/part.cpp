#include "trainer/models/decoder/part.h"

#include "trainer/models/specs.h"

namespace strain::decoder {

void LayerParameters::add_linear(const std::string& name, Outputs outputs, int64_t in, bool biased) const {
  ParamSpec weight;
  for (auto& [module, out] : outputs)
    weight.tensors.push_back(matrix(module.insert(0, path), out, in, deviation));
  unit.add(name, weight);
  if (biased) unit.add(name + ".bias", biases(outputs));
}

void Norm::add_to(const LayerParameters& layer, const std::string& path, int64_t width) const {
  layer.unit.add(path, norm_weight(layer.path + path, width)).tensors[0].mean -= offset;
}

at::Tensor Norm::operator()(const at::Tensor& x, const Weight& weight, std::optional<int64_t> width) const {
  if (!width) return ops::rms_norm(x, weight, epsilon, offset);
  return ops::rms_norm(x.contiguous().view({-1, *width}), weight, epsilon, offset).view(x.sizes());
}

}  // namespace strain::decoder
