#include "trainer/zero/engine.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "trainer/models/batch.h"
#include "trainer/models/example_flops.h"
#include "trainer/zero/clearing.h"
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

std::vector<std::string> concatenated(std::vector<std::string> first,
                                      const std::vector<std::string>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Returns, for each block, whether its unit or a block that it depends on has anything to train. This is the
// same on all ranks, so it can decide which collectives are issued.
std::vector<bool> blocks_with_backward(const Model& model, const Plan& plan) {
  std::vector<bool> found;
  found.reserve(model.blocks.size());
  for (const Block& block : model.blocks) {
    found.push_back(plan.units[block.unit].numel > 0 ||
                    std::ranges::any_of(block.inputs, [&](size_t input) -> bool { return found[input]; }));
  }
  return found;
}

}  // namespace

Engine::Engine(const Model& model, const Plan& plan, const Settings& settings, Device& device,
               Communicator& communicator, const WeightSource& source, std::vector<std::string> sum_names)
    : model_(model),
      plan_(plan),
      settings_(settings),
      compute_(device.compute()),
      groups_(rank_groups(communicator, plan)),
      parameters_(model.units, plan, device, groups_.shards.rank(), source),
      gradients_(plan, device),
      optimizer_(plan, settings, device, groups_, parameters_),
      sums_(device, communicator, std::ssize(plan.units),
            concatenated(std::move(sum_names), model.sum_names)),
      scaler_(settings, communicator.size()),
      first_block_(plan.units.size()),
      last_block_(plan.units.size()),
      has_backward_(blocks_with_backward(model, plan)),
      timer_(communicator.size() > 1 ? make_compute_timer(device) : nullptr) {
  for (size_t unit = 0; unit < plan.units.size(); ++unit) {
    parameters_.attach_gradients(unit, gradients_.flat(unit));
  }
  for (size_t block = model.blocks.size(); block-- > 0;) first_block_[model.blocks[block].unit] = block;
  for (size_t block = 0; block < model.blocks.size(); ++block) last_block_[model.blocks[block].unit] = block;
  if (plan.activations.offload) offload_.emplace(device);
  if (!has_adapters(model.units)) return;
  // PEFT keeps adapters in fp32, so their master weights start without rounding.
  const WeightSource zeros = [](const TensorSpec&, int64_t, std::span<float> values) {
    std::ranges::fill(values, 0.0F);
  };
  restore(counters(), {source, zeros, zeros});
}

StepResult Engine::step(std::span<const std::shared_ptr<const Batch>> micro_batches, int64_t total_steps,
                        const std::function<StepVotes()>& vote) {
  for (size_t i = 0; i < micro_batches.size(); ++i) {
    run_micro_batch(micro_batches[i].get(), i == 0, i + 1 == micro_batches.size());
  }
  const StepSums::Totals totals =
      sums_.collect(optimizer_.squared_norms(), vote ? vote() : StepVotes{}, previous_work_);
  const double scale = scaler_.scale();
  const bool overflowed = !std::isfinite(totals.squared_norm);
  const StepResult result{.loss = totals.loss / scaler_.loss_factor(),
                          .grad_norm = std::sqrt(totals.squared_norm) / scale,
                          .learning_rate = settings_.schedule(updates_ + 1, total_steps),
                          .skipped = overflowed,
                          .loss_scale = scale,
                          .too_many_overflows = !scaler_.update(overflowed),
                          .votes = totals.votes,
                          .sums = totals.named,
                          .previous_work = totals.work};
  if (!result.skipped) update(result);
  previous_work_ = take_work(micro_batches);
  return result;
}

bool Engine::gives_finite_gradient(const Batch* batch) {
  run_micro_batch(batch, /*first=*/true, /*last=*/true);
  const StepSums::Totals totals = sums_.collect(optimizer_.squared_norms(), {});
  previous_work_ = take_work({});
  return std::isfinite(totals.loss) && std::isfinite(totals.squared_norm);
}

Parameters& Engine::parameters() {
  optimizer_.finish_through(plan_.units.size() - 1);
  return parameters_;
}

void Engine::restore(const EngineCounters& counters, const StateSources& sources) {
  updates_ = counters.updates;
  scaler_.restore(counters.loss_scale);
  for (size_t unit = 0; unit < plan_.units.size(); ++unit)
    optimizer_.restore(unit, place_tensors(model_.units[unit], plan_.units[unit]), sources);
}

std::set<std::string> Engine::fallbacks() const {
  std::set<std::string> all;
  for (const auto& some : {parameters_.fallbacks(), optimizer_.fallbacks()})
    all.insert(some.begin(), some.end());
  return all;
}

void Engine::run_micro_batch(const Batch* batch, bool first, bool last) {
  const bool clear = first || plan_.reduce_each_micro_batch;
  const bool reduce = last || plan_.reduce_each_micro_batch;
  std::optional<Pass> pass;
  if (batch != nullptr)
    pass.emplace(model_, *batch, plan_.activations.recomputed_layers, offload_ ? &*offload_ : nullptr);
  forward_pass(pass ? &*pass : nullptr, clear);
  // The terms are counted here, so a block that is recomputed below does not count twice.
  for (size_t block = 0; pass && block < model_.blocks.size(); ++block)
    sums_.add(pass->terms(block), batch->sharing_ranks);

  for (size_t block = model_.blocks.size(); block-- > 0;) {
    const size_t unit = model_.blocks[block].unit;
    if (!has_backward_[block]) continue;
    fetch(block, -1);
    const bool clears =
        clear && trains(unit) && block == last_block_[unit] && block + 1 < model_.blocks.size();
    if (clears && !pass) gradients_.clear(unit);
    if (pass)
      run_block(unit, trains(unit), clears, [&] { pass->backward(block, parameters_.weights(unit)); });
    if (reduce && trains(unit) && block == first_block_[unit])
      optimizer_.receive(unit, gradients_.for_reduction(unit), first, last);
  }
}

// The last block's loss writes the head's gradient already in the forward pass.
void Engine::forward_pass(Pass* pass, bool clear) {
  for (size_t block = 0; block < model_.blocks.size(); ++block) {
    const size_t unit = model_.blocks[block].unit;
    const bool writes_gradient = block + 1 == model_.blocks.size() && trains(unit);
    fetch(block, 1);
    const bool clears = clear && writes_gradient;
    if (clears && pass == nullptr) gradients_.clear(unit);
    if (pass != nullptr)
      run_block(unit, writes_gradient, clears, [&] { pass->forward(block, parameters_.weights(unit)); });
  }
}

// The timer runs inside the lease, so that the waits for weights and gradients are not counted.
void Engine::run_block(size_t unit, bool writes_gradient, bool clears, const std::function<void()>& work) {
  lease(compute_,
        {parameters_.slot(unit), parameters_.frozen_slot(unit),
         writes_gradient ? &gradients_.slot(unit) : nullptr},
        [&] {
          if (timer_) timer_->start();
          clears ? write_from_zero(gradients_.flat(unit), model_.units[unit], plan_.units[unit], work)
                 : work();
          if (timer_) timer_->stop();
        });
}

RankWork Engine::take_work(std::span<const std::shared_ptr<const Batch>> micro_batches) {
  const std::optional<double> seconds = timer_ ? timer_->take_seconds() : std::nullopt;
  if (!seconds) return {};
  double flops = 0;
  for (const auto& batch : micro_batches) flops += batch ? batch_flops(model_.dimensions, *batch) : 0;
  return flops > 0 ? RankWork{flops, *seconds} : RankWork{};
}

void Engine::fetch(size_t block, int direction) {
  for (const size_t unit : units_to_fetch(model_, block, direction)) {
    optimizer_.finish_through(unit);
    parameters_.gather(unit, groups_.shards);
  }
}

void Engine::update(const StepResult& step) {
  // DeepSpeed and PyTorch add the same 1e-6.
  const double clip =
      settings_.max_grad_norm > 0 ? std::min(1.0, settings_.max_grad_norm / (step.grad_norm + 1e-6)) : 1;
  const auto with_decay = [&](double decay) {
    return adam_step(settings_, updates_, step.learning_rate, clip / step.loss_scale, decay);
  };
  ++updates_;
  optimizer_.begin_update(with_decay(settings_.adam.weight_decay), with_decay(0));
}

}  // namespace strain
