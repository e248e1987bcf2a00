#include "trainer/zero/engine.h"

#include <cmath>
#include <optional>

#include "trainer/zero/pass.h"

namespace strain {
namespace {

AdamStep adam_step(const Settings& settings, int64_t update, double rate, double gradient_scale,
                   double decay) {
  const AdamSettings& adam = settings.adam;
  const auto [beta1, beta2] = settings.betas(update);
  const auto correction = [&](double beta) { return adam.bias_correction ? 1 - std::pow(beta, update) : 1; };
  const auto rounded = [](double value) { return static_cast<float>(value); };
  return {.gradient_scale = rounded(gradient_scale),
          .coupled_decay = rounded(adam.decoupled ? 0 : decay),
          .weight_kept = rounded(adam.decoupled ? 1 - rate * decay : 1),
          .beta1 = rounded(beta1),
          .one_minus_beta1 = rounded(1 - beta1),
          .beta2 = rounded(beta2),
          .one_minus_beta2 = rounded(1 - beta2),
          .epsilon = rounded(adam.epsilon),
          .step_size = rounded(rate / correction(beta1)),
          .denominator_correction = rounded(1 / std::sqrt(correction(beta2)))};
}

}  // namespace

Engine::Engine(const Model& model, const Plan& plan, const Settings& settings, Device& device,
               Communicator& communicator, const WeightSource& source)
    : model_(model),
      plan_(plan),
      settings_(settings),
      compute_(device.compute()),
      communicator_(communicator),
      parameters_(model.units, plan, device, communicator.rank(), source),
      gradients_(plan, device),
      optimizer_(plan, device, communicator, parameters_),
      tally_(device, communicator, std::ssize(plan.units)),
      first_block_(plan.units.size()) {
  for (size_t unit = 0; unit < plan.units.size(); ++unit) {
    parameters_.attach_gradients(unit, gradients_.slot(unit).tensor());
  }
  for (size_t block = model.blocks.size(); block-- > 0;) first_block_[model.blocks[block].unit] = block;
}

StepResult Engine::step(std::span<const std::shared_ptr<const Batch>> micro_batches, int64_t total_steps) {
  for (size_t i = 0; i < micro_batches.size(); ++i) {
    run_micro_batch(micro_batches[i].get(), i == 0, i + 1 == micro_batches.size());
  }
  const Tally::Totals totals = tally_.collect(&optimizer_.squared_norms());
  const StepResult result{.loss = totals.loss,
                          .grad_norm = std::sqrt(totals.others),
                          .learning_rate = settings_.schedule(updates_ + 1, total_steps),
                          .skipped = !std::isfinite(totals.others)};
  if (!result.skipped) update(result.grad_norm, result.learning_rate);
  return result;
}

Parameters& Engine::parameters() {
  publish_through(plan_.units.size() - 1);
  return parameters_;
}

void Engine::run_micro_batch(const Batch* batch, bool first, bool last) {
  const bool clear = first || plan_.reduce_each_micro_batch;
  const bool reduce = last || plan_.reduce_each_micro_batch;
  std::optional<Pass> pass;
  if (batch != nullptr) pass.emplace(model_, *batch, plan_.recompute);

  for (size_t block = 0; block < model_.blocks.size(); ++block) {
    const size_t unit = model_.blocks[block].unit;
    const bool tied = model_.units[unit].tied;
    publish_through(unit);
    if (clear && tied && block == first_block_[unit]) gradients_.clear(unit);
    if (!pass) continue;
    lease(compute_, {&parameters_.slot(unit), tied ? &gradients_.slot(unit) : nullptr},
          [&] { pass->forward(block, parameters_.weights()[unit]); });
  }
  if (pass) tally_.add_loss(pass->loss());

  for (size_t block = model_.blocks.size(); block-- > 0;) {
    const size_t unit = model_.blocks[block].unit;
    if (clear && !model_.units[unit].tied) gradients_.clear(unit);
    if (pass) {
      lease(compute_, {&parameters_.slot(unit), &gradients_.slot(unit)},
            [&] { pass->backward(block, parameters_.weights()[unit]); });
    }
    if (reduce && block == first_block_[unit]) optimizer_.receive(unit, gradients_.seal(unit), first, last);
  }
}

// Later units follow as far as they are ready. Ranks may differ in how far that is, but not in the order.
void Engine::publish_through(size_t unit) {
  for (; published_ < plan_.units.size() && (published_ <= unit || optimizer_.can_deliver(published_));
       ++published_) {
    if (updates_ > 0) optimizer_.deliver(published_);
    parameters_.all_gather(published_, communicator_);
  }
}

void Engine::update(double grad_norm, double learning_rate) {
  // The 1e-6 is DeepSpeed's, and PyTorch's.
  const double scale =
      settings_.max_grad_norm > 0 ? std::min(1.0, settings_.max_grad_norm / (grad_norm + 1e-6)) : 1;
  ++updates_;
  optimizer_.update(adam_step(settings_, updates_, learning_rate, scale, settings_.adam.weight_decay),
                    adam_step(settings_, updates_, learning_rate, scale, 0));
  published_ = 0;
}

}  // namespace strain
