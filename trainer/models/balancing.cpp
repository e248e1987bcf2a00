#include "trainer/models/balancing.h"

#include <ATen/ops/stack.h>

#include "trainer/models/scope.h"
#include "trainer/ops/routing.h"

namespace strain {
namespace {

constexpr const char* kAuxLoss = "aux_loss";
constexpr const char* kExpertLoad = "expert_load_max";
constexpr const char* kIdleExperts = "expert_idle_fraction";

}  // namespace

void add_routers(Model& model, const Routers& routers) {
  model.routers = routers;
  model.sum_names.insert(model.sum_names.end(), {kAuxLoss, kExpertLoad, kIdleExperts});
}

at::Tensor Balancing::observe(size_t block, const at::Tensor& probabilities, const ops::Routing& routing) {
  layers_[block] = {routing.groups.ends(), probabilities.detach().sum(0)};
  if (coefficient_ == 0 || !probabilities.requires_grad()) return routing.weights;
  return ops::with_backward(
      routing.weights.detach(), {routing.weights, probabilities},
      [self = shared_from_this(), tokens = probabilities.size(0)](const at::Tensor& dweights) {
        return std::vector{dweights, self->gradient_.expand({tokens, -1})};
      });
}

void Balancing::finish(Scope& scope) {
  std::vector<at::Tensor> ends, probabilities;
  ends.reserve(layers_.size());
  probabilities.reserve(layers_.size());
  for (const auto& [block, layer] : layers_) {
    ends.push_back(layer.ends);
    probabilities.push_back(layer.probabilities);
  }
  const at::Tensor totals = at::stack(ends);
  const at::Tensor choices =
      scope.over_all_rows(totals.diff(1, 1, totals.new_zeros({totals.size(0), 1})).to(at::kFloat));
  const auto experts = static_cast<double>(choices.size(1));
  const auto rows = static_cast<double>(choices.size(0) * scope.tokens().sequences.rows());
  const double share = 1 / static_cast<double>(scope.batch().step.micro_batches);

  // The loss is linear in the probabilities, with these slopes.
  const at::Tensor slopes = choices.sum(0).mul_(share * experts / (rows * rows));
  at::Tensor loss = at::stack(probabilities).sum(0).mul_(slopes).sum();
  const auto keep_gradient = [self = shared_from_this(), slopes](const at::Tensor& dloss) {
    self->gradient_ = slopes.mul(dloss);
    return std::vector<at::Tensor>();
  };
  loss = scope.over_all_rows(coefficient_ == 0 ? loss : ops::with_backward(loss, {}, keep_gradient));
  scope.add_sum(kAuxLoss, loss);
  scope.add_sum(kExpertLoad, choices.amax(1).div_(choices.mean(1)).mean().mul_(share));
  scope.add_sum(kIdleExperts, choices.eq(0).to(at::kFloat).mean().mul_(share));
  if (coefficient_ != 0) scope.add_loss(loss.mul(coefficient_));
}

}  // namespace strain
