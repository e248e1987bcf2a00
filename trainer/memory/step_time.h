// A rough model of a step's time, which serves only to rank plans. It assumes one typical machine, whatever
// the real one is, so that `strain plan` and every rank of a run rank them alike.
#pragma once

#include "trainer/config/plan_choice.h"
#include "trainer/memory/needs.h"

namespace strain {

// What one rank does in a step, under any plan.
struct StepWork {
  bool on_gpu = false;
  DType precision = DType::kFp32;
  int ranks = 1;
  int node_ranks = 1;  // a group whose size divides this lies within a node
  int64_t micro_batches = 1;
  int64_t layers = 1;
  double flops = 0;          // without recomputation
  double forward_flops = 0;  // the part of those that recomputing all layers repeats
  double trained_numel = 0;
  double frozen_bytes = 0;
  double layer_output_bytes = 0;  // of all layers together
};

// `record` is a record of the mean length.
StepWork step_work(const Model& model, const Scenario& scenario, const BatchShape& record, int node_ranks);

// `passes` is the mean number of passes for a micro-batch, which is 1 if none is split. The result leaves out
// one reduction, one update on the device and one gather, which every plan has.
double step_seconds(const StepWork& work, const PlanChoice& choice, double passes);

}  // namespace strain
