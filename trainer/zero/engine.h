// ZeRO as an explicit schedule. Every rank walks the model's blocks and issues the same collectives at the
// same points, whatever its data; the plan says which buffers they use.
#pragma once

#include "trainer/models/model.h"
#include "trainer/zero/gradients.h"
#include "trainer/zero/loss_scaler.h"
#include "trainer/zero/optimizer.h"
#include "trainer/zero/tally.h"

namespace strain {

struct StepResult {
  double loss;
  double grad_norm;  // before clipping
  double learning_rate;
  bool skipped;  // the gradient was not finite, and no weight has changed
  double loss_scale;
  bool hopeless;  // so many steps were skipped that training cannot go on
  Votes votes;
};

// Every rank must make the same calls.
class Engine {
 public:
  // Involves no other rank, and reads only this rank's shard from `source`. The rest must outlive the engine.
  Engine(const Model& model, const Plan& plan, const Settings& settings, Device& device,
         Communicator& communicator, const WeightSource& source);

  // What the next step's batches must multiply their loss by.
  double loss_scale() const { return scaler_.loss_factor(); }

  // One optimizer step. A micro-batch is null where this rank has no records left for it. The update is still
  // running on return: the next forward pass waits for each unit only when it gets there.
  // `vote` is asked as late in the step as can be.
  StepResult step(std::span<const std::shared_ptr<const Batch>> micro_batches, int64_t total_steps,
                  const std::function<Votes()>& vote = {});

  // Whether this micro-batch, which may be null, gives a finite loss and gradient. It changes no state.
  bool gives_finite_gradient(const Batch* batch);

  // With every update in.
  Parameters& parameters();

  // One unit's flat fp32 state, on the host.
  at::Tensor gather(size_t unit, State state) { return optimizer_.gather(unit, state); }

  // What a checkpoint holds of this rank. Neither involves another rank, and the copy is only issued.
  EngineCounters counters() const { return {updates_, scaler_.state()}; }
  void copy_shard(size_t unit, State state, Slot& to) { optimizer_.copy_shard(unit, state, to); }

  // Their inverse, before the first step, for an engine whose own source was that of State::kMaster.
  void restore(const EngineCounters& counters, const StateSources& sources);

  // For the user: where offload had to take a slower way.
  std::set<std::string> fallbacks() const;

 private:
  void run_micro_batch(const Batch* batch, bool first, bool last);
  void fetch(size_t block, int direction);
  void update(const StepResult& step);

  const Model& model_;
  const Plan& plan_;
  const Settings& settings_;
  Stream& compute_;
  Communicator& communicator_;
  Parameters parameters_;
  Gradients gradients_;
  Optimizer optimizer_;
  Tally tally_;
  LossScaler scaler_;
  std::vector<size_t> first_block_;  // of each unit
  int64_t updates_ = 0;
};

}  // namespace strain
