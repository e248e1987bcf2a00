// Gives the chooser what it needs to know of a real run: its memory, its records and its checkpoint.
#pragma once

#include "trainer/checkpoint/manifest.h"
#include "trainer/config/resolve.h"
#include "trainer/memory/budget.h"
#include "trainer/memory/chooser.h"

namespace strain {

struct ChosenPlan {
  Settings settings;
  std::string reason;  // for the user, such as "the fastest that fits"
  std::vector<std::string> notes;
  OpenChoices open;  // those that were still open once the groups were settled
  SavedPlan saved;   // for the run's checkpoints
};

// All ranks get the same answers, so every rank must make the same calls, outside Job::together. If nothing
// fits, the answer is the plan that needs the least memory, which check_memory() then refuses.
class RunPlanner {
 public:
  // `earlier` is the plan of the checkpoint that the run resumes from. Without `is_checked`, the memory
  // counts as unknown. The job, the model and the data must outlive the planner.
  RunPlanner(Job& job, const Model& model, AskedSettings asked, const TrainingSteps& steps,
             const HeldOutBatches& held_out, std::optional<SavedPlan> earlier, bool is_checked);

  // Call it first, before NCCL has taken its buffers. Only the result's groups of ranks are final.
  Settings choose_groups(const JobMemory& memory);

  ChosenPlan choose(const JobMemory& memory);

 private:
  ChosenPlan choose_for(const AskedSettings& asked, const JobMemory& memory, bool sets_nccl_aside);
  std::optional<Settings> earlier_settings(const JobMemory& memory) const;
  SavedPlan saved(const Settings& settings, const JobMemory& memory) const;
  PlanRequest request_for(const Settings& settings, const OpenChoices& open, const JobMemory& memory) const;
  void search_records(const JobMemory& memory);

  // The largest batches that the run really has. Finding them reads the length of every record.
  struct Largest {
    BatchShape micro_batch, record, held_out_record;
  };

  Job& job_;
  const Model& model_;
  AskedSettings asked_;
  AskedSettings grouped_;  // the same, with the groups settled
  TrainingSteps steps_;
  HeldOutBatches held_out_;
  std::optional<SavedPlan> earlier_;
  bool is_checked_;
  std::optional<Largest> largest_;
};

}  // namespace strain
