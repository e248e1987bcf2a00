#pragma once

#include "runtime/device.h"
#include "trainer/pretrained/pretrained.h"
#include "trainer/run/datasets.h"
#include "trainer/run/folder/run_folder.h"
#include "trainer/run/folder/s3_export.h"
#include "trainer/run/timeline.h"

namespace strain {

// Everything that `strain train` finds out before it allocates the model, in the order in which it does.
struct PreparedRun {
  Job& job;
  RunFolder folder;
  StartPoint start_point;
  Settings settings;
  OpenChoices open;  // plan_memory() settles these in `settings`
  std::unique_ptr<Device> device;
  const Task& task;
  std::unique_ptr<const Pretrained> pretrained;
  RunFiles run_files;
  std::unique_ptr<S3Export> s3_export;  // only on the first rank, with --export_to
  TrainFlags flags;                     // with the sequence length and the chat template's date filled in
  Datasets data;
  Timeline timeline;
  RunState start;    // where the run stands before this job's first step
  bool is_finished;  // an earlier job has left nothing to do
  // Only the first rank has these. They are a copy, so the run no longer depends on the model's folder.
  OtherWeights other_weights;

  const Model& model() const { return pretrained->model; }
  const ModelAssets& model_assets() const { return run_files.model_assets.value(); }
};

// Does all that can fail on the user's input, and leaves an earlier run's files as they were. Every rank must
// call it.
PreparedRun prepare_run(Job& job, const TrainFlags& given);

}  // namespace strain
