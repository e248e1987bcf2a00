#include <cmath>
#include <nlohmann/json.hpp>

#include "trainer/cli/commands.h"
#include "trainer/cli/console.h"
#include "trainer/cli/held_out.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/pretrained.h"
#include "trainer/data/summarization.h"

namespace strain {

void evaluate(Job& job, const EvaluateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  std::unique_ptr<Device> device;
  job.together([&] { device = start_computing(job, flags.model.use_cpu, flags.precision, /*tf32=*/false); });
  const ModelPaths files = locate_model(job, flags.model);

  std::unique_ptr<Pretrained> pretrained;
  SummarizationData data;
  Plan plan;
  std::unique_ptr<Parameters> parameters;
  job.together([&] {
    pretrained = std::make_unique<Pretrained>(files, 0);
    data = read_summarization(flags.validation_file, flags.format, pretrained->tokenizer,
                              flags.max_eval_samples);
    plan = plan_inference(pretrained->model.units, flags.precision);
    parameters = std::make_unique<Parameters>(pretrained->model.units, plan, *device, 0, pretrained->weights);
  });
  console.notes(data.notes);

  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  abort_on_failure(job, [&] {
    const double loss = held_out_loss(data.examples, flags.per_device_eval_batch_size, pretrained->model,
                                      *parameters, *device, *communicator);
    if (flags.json) {
      const nlohmann::ordered_json result{
          {"loss", loss}, {"perplexity", std::exp(loss)}, {"samples", data.examples.size()}};
      console.say("{}", result.dump());
    } else {
      console.say("loss {:.4f}  perplexity {:.2f}  ({} records)", loss, std::exp(loss), data.examples.size());
    }
  });
}

}  // namespace strain
