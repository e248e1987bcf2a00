// ZeRO as an explicit schedule. Every rank runs through the model's blocks and issues the same collectives at
// the same points, whatever its data. The plan says which buffers they use.
#pragma once

#include "runtime/compute_timer.h"
#include "trainer/models/model.h"
#include "trainer/zero/activation_offload.h"
#include "trainer/zero/gradients.h"
#include "trainer/zero/loss_scaler.h"
#include "trainer/zero/optimizer.h"
#include "trainer/zero/step_sums.h"

namespace strain {

class Pass;

struct StepResult {
  double loss;
  double grad_norm;  // before clipping
  double learning_rate;
  bool skipped;  // the gradient was not finite, and no weight has changed
  double loss_scale;
  bool too_many_overflows;  // so many steps have overflowed that training cannot recover
  StepVotes votes;
  std::map<std::string, double> sums;  // each named sum, over all micro-batches and ranks
  // Each rank's work in the step before, since a GPU's time is known only after the sums. Empty for one rank.
  std::vector<RankWork> previous_work;
};

// Every rank must make the same calls.
class Engine {
 public:
  // Involves no other rank once rank_groups() has been called, and reads only this rank's shard from
  // `source`. The other references must outlive the engine. `sum_names` declares the named sums to which the
  // batches' Loss adds, and must be the same on all ranks.
  Engine(const Model& model, const Plan& plan, const Settings& settings, Device& device,
         Communicator& communicator, const WeightSource& source, std::vector<std::string> sum_names = {});

  // Returns the factor for the next step's loss; pass it on in BatchOptions. It is 1 except in fp16.
  double loss_scale() const { return scaler_.loss_factor(); }

  // Runs one optimizer step. A micro-batch is null if this rank has no records for it. The update is still
  // running when this returns; the next forward pass waits for each unit only when it needs it.
  //
  // `vote` is called after the backward pass, so that a signal that arrives during the step still counts for
  // it.
  StepResult step(std::span<const std::shared_ptr<const Batch>> micro_batches, int64_t total_steps,
                  const std::function<StepVotes()>& vote = {});

  // Returns whether this micro-batch, which may be null, gives a finite loss and gradient. It updates
  // nothing.
  bool gives_finite_gradient(const Batch* batch);

  // Returns the parameters, after issuing the rest of the latest update.
  Parameters& parameters();

  // Returns one unit's whole fp32 state, as a flat tensor on the host. Frozen parameters are not in it.
  at::Tensor gather(size_t unit, State state) { return optimizer_.gather(unit, state); }

  // These give this rank's part of a checkpoint. None involves another rank, and the copy is
  // asynchronous.
  EngineCounters counters() const { return {updates_, scaler_.state()}; }
  int slice() const { return groups_.slice(); }
  void copy_slice(size_t unit, State state, Slot& to) { optimizer_.copy_slice(unit, state, to); }

  // Restores a checkpoint. Call it before the first step, on an engine whose parameters were loaded from the
  // checkpoint's master weights.
  void restore(const EngineCounters& counters, const StateSources& sources);

  // Returns messages for the user about where offload had to use a slower method.
  std::set<std::string> fallbacks() const;

 private:
  bool trains(size_t unit) const { return plan_.units[unit].numel > 0; }
  void run_micro_batch(const Batch* batch, bool first, bool last);
  void forward_pass(Pass* pass, bool clear);
  void run_block(size_t unit, bool writes_gradient, bool clears, const std::function<void()>& work);
  RankWork take_work(std::span<const std::shared_ptr<const Batch>> micro_batches);
  void fetch(size_t block, int direction);
  void update(const StepResult& step);

  const Model& model_;
  const Plan& plan_;
  const Settings& settings_;
  Stream& compute_;
  RankGroups groups_;
  Parameters parameters_;
  Gradients gradients_;
  Optimizer optimizer_;
  StepSums sums_;
  LossScaler scaler_;
  std::optional<ActivationOffload> offload_;
  std::vector<size_t> first_block_, last_block_;  // the first and the last block that use each unit
  std::vector<bool> has_backward_;                // for each block
  std::unique_ptr<ComputeTimer> timer_;           // null if there is no other rank to compare with
  RankWork previous_work_;
  int64_t updates_ = 0;
};

}  // namespace strain
