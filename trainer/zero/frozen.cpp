#include "trainer/zero/frozen.h"

#include "trainer/ops/dtype.h"
#include "trainer/zero/four_bit_storage.h"
#include "trainer/zero/parameters.h"

namespace strain {

int64_t frozen_bytes(const ParamSpec& param, DType precision, Padding padding) {
  if (param.quantization) return four_bit_bytes(param);
  return numel_of(padded_shape(param, padding)) * element_bytes(precision);
}

void load_frozen_shard(const at::Tensor& shard, int64_t begin_bytes, const UnitSpec& spec,
                       const UnitPlan& plan, DType precision, const WeightSource& source) {
  std::vector<PlacedTensor> placed;
  for (size_t i = 0; i < spec.params.size(); ++i) {
    if (!spec.params[i].frozen || spec.params[i].quantization) continue;
    int64_t offset = plan.frozen.offset_bytes[i] / element_bytes(precision);
    for (const TensorSpec& tensor : spec.params[i].tensors)
      offset = placed.emplace_back(PlacedTensor{&tensor, offset, plan.padding}).end();
  }
  load_shard(shard.view(scalar_type_of(precision)), begin_bytes / element_bytes(precision), placed, source);
  load_four_bit_shard(shard, begin_bytes, spec, plan, source);
}

Weight frozen_weight(const ParamSpec& param, const at::Tensor& bytes, DType precision, Padding padding) {
  Weight weight = padded_weight(param, padding);
  if (param.quantization) {
    weight.four_bit = four_bit_matrix(param, bytes, precision, padding);
  } else {
    weight.value = bytes.view(scalar_type_of(precision)).view(padded_shape(param, padding));
  }
  return weight;
}

}  // namespace strain
