#pragma once

#include "runtime/host/host_stream.h"
#include "runtime/job.h"
#include "trainer/checkpoint/staged_checkpoint.h"
#include "trainer/zero/engine.h"

namespace strain {

struct SaverOptions {
  std::filesystem::path output;
  std::string token;                        // names the staging folder; the same on all ranks
  bool in_background = false;               // needs snapshot_bytes() of host memory; the same on all ranks
  std::function<void()> before_publishing;  // called on the first rank, from the writer's thread
};

// Writes an engine's checkpoints. It uses no collectives and no device memory. Every rank must make the same
// calls to save() and finish().
class Saver {
 public:
  static int64_t snapshot_bytes(const Plan& plan);

  // The constructor involves no other rank. Everything passed by reference must outlive the saver.
  Saver(Job& job, Device& device, Engine& engine, const Plan& plan, const Layout& layout,
        const ModelAssets& model_assets, SaverOptions options);
  ~Saver();

  // Saves a checkpoint. In background mode it only starts a copy of this rank's state, which the next update
  // waits for. The previous save must have ended on every rank.
  // Without the optimizer's state, the checkpoint cannot be resumed.
  void save(const RunState& run, bool with_optimizer = true);

  // Runs `work` on the writer's thread once all saves so far have succeeded. It counts as part of the latest
  // save.
  void then(std::function<void()> work);

  // Waits, with no timeout, until the checkpoint is published and the work from then() is done. Fails the job
  // if either has failed.
  void finish();

  // These describe this rank's part of the latest save. The first rank finishes last.
  bool busy() const { return !done_.passed(); }
  bool failed() const;

  // Returns how long the latest save took. It is valid once busy() is false.
  double seconds() const { return seconds_; }

 private:
  void issue(const RunState& run, const std::function<Slot&(size_t unit, State state)>& buffer);
  void publish_staged(const StagedCheckpoint& staged, const RunState& run) const;
  Slot make_buffer(int64_t numel) const;
  void together(const std::function<void()>& work);

  Job& job_;
  Device& device_;
  Engine& engine_;
  const Plan& plan_;
  const Layout& layout_;
  const ModelAssets& companions_;
  SaverOptions options_;
  std::vector<Slot> snapshot_;  // indexed by unit, and then by state
  std::shared_ptr<StagedCheckpoint> staged_;
  Event written_, done_;
  std::atomic<double> seconds_ = 0;
  std::atomic<bool> abandoned_ = false;
  std::unique_ptr<HostStream> writer_ = make_worker_stream();  // last, so that its thread ends first
};

}  // namespace strain
