#include "trainer/run/load.h"

#include <fmt/ranges.h>

#include "trainer/checkpoint/stored_state.h"
#include "trainer/memory/gpu_reserve.h"
#include "trainer/pretrained/quantization.h"
#include "trainer/run/libtorch.h"
#include "trainer/run/memory_check.h"
#include "trainer/run/planner.h"
#include "trainer/tasks/task.h"
#include "trainer/zero/warm_up.h"

namespace strain {
namespace {

double mebibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

MemoryPlan plan_memory(PreparedRun& run, Communicator& communicator, const Sampler& sampler,
                       const Evaluator* evaluator) {
  Job& job = run.job;
  const auto plan = [&](const Settings& settings, bool splits_steps) {
    return plan_training(run.model().units, settings, job.self().size, *run.device, splits_steps);
  };
  const auto measure = [&] { return measure_job_memory(job, *run.device, run.settings.precision); };
  RunState& start = run.start;
  const TrainingSteps steps{run.data.train.get(), &sampler, start.totals.records,
                            start.total_steps - start.totals.steps, start.split_above_bytes};
  const HeldOutBatches held_out = evaluator != nullptr ? evaluator->batches() : HeldOutBatches();
  const bool is_checked = !run.flags.no_memory_check;
  RunPlanner planner(job, run.model(), {run.settings, run.open}, steps, held_out, start.plan, is_checked);

  // NCCL takes its buffers before the last measurement, so that the check sees how much they leave. They
  // depend on the groups of ranks, so those are chosen first.
  JobMemory memory = measure();
  const Settings grouped = planner.choose_groups(memory);
  warm_up_collectives(job, *run.device, communicator, plan(grouped, /*splits_steps=*/false), grouped);
  if (run.device->is_gpu()) memory = measure();
  const ChosenPlan chosen = planner.choose(memory);
  const MemoryBudget budget =
      check_memory(job, memory, run.model(), chosen.settings, steps, held_out, is_checked, chosen.open);
  Console(job).notes(chosen.notes);
  run.settings = chosen.settings;
  start.plan = chosen.saved;
  return {budget, plan(run.settings, budget.splits_steps()), chosen.reason};
}

void describe_run(const PreparedRun& run, const Communicator& communicator, const MemoryPlan& memory) {
  const Plan& plan = memory.plan;
  const Console console(run.job);
  const Settings& settings = run.settings;
  const std::string& name = run.flags.model.model_name_or_path;
  console.say("model   {}, {}, {}", name.empty() ? "random weights" : name,
              parameter_text(plan.parameter_count, plan.frozen_count), name_of(plan.precision));
  if (const std::optional<AttachedAdapter>& adapter = run.pretrained->adapter) {
    std::vector<std::string> targets = adapter->config.target_modules;
    std::ranges::copy(adapter->config.target_parameters, std::back_inserter(targets));
    console.say("adapter LoRA of rank {} and scale {:g} on {} modules: {}", adapter->config.rank,
                adapter->config.scale(), adapter->module_count, fmt::join(targets, ", "));
  }
  if (const std::optional<Quantization> held = quantization_of(run.model()))
    console.say("frozen  linear layers in 4 bits, as {}", held->name());
  console.say("ranks   {}", describe_ranks(*run.device, communicator));
  console.say("plan    {} ({})", plan_text(settings, layer_count(run.model().dimensions)), memory.reason);
  console.say("memory  {:.0f} MiB per rank before activations{}", mebibytes(plan.device_bytes()),
              plan.offload
                  ? fmt::format(", and {:.0f} MiB more offloaded to the host", mebibytes(plan.host_bytes()))
                  : "");
  console.say("steps   {}, global batch {} ({} per micro-batch), {} training examples, schedule {}",
              run.start.total_steps, settings.batch.global_size, settings.batch.micro_size,
              run.data.train->size(), settings.schedule_name);
  if (run.start_point.checkpoint)
    console.say("resume  after step {}, from {}", run.start.totals.steps,
                run.start_point.checkpoint->folder.string());
}

std::unique_ptr<Engine> load_engine(const PreparedRun& run, Communicator& communicator,
                                    const MemoryPlan& memory) {
  std::unique_ptr<Engine> engine;
  run.job.together([&] {
    const std::optional<Checkpoint>& checkpoint = run.start_point.checkpoint;
    StateSources sources{run.pretrained->weights};
    if (checkpoint) {
      for (const State state : kStates)
        sources[index_of(state)] = stored_state(*checkpoint, state, run.model().units);
    }
    // A checkpoint has no frozen weights, so those come from the base model.
    const bool has_frozen = memory.plan.frozen_count > 0;
    const WeightSource& master = sources[index_of(State::kMaster)];
    engine = std::make_unique<Engine>(run.model(), memory.plan, run.settings, *run.device, communicator,
                                      has_frozen ? run.pretrained->weights : master,
                                      run.task.metric_names(run.model()));
    if (checkpoint && has_frozen) engine->parameters().load(master);
    if (checkpoint) engine->restore(run.start.counters, sources);
    reserve_for_activations(*run.device, memory.plan.precision, memory.budget.needs);
  });
  for (const std::string& fallback : engine->fallbacks()) Console(run.job).note(fallback);
  return engine;
}

}  // namespace strain
