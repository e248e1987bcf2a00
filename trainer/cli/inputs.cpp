#include "trainer/cli/inputs.h"

#include "trainer/data/summarization.h"
#include "trainer/report/console.h"

namespace strain {

Inputs load_inputs(Job& job, const DataFlags& flags, const Tokenizer& tokenizer,
                   const ModelLimits& /*limits*/, bool training) {
  const auto read = [&](const std::string& file, std::optional<int64_t> max_records) {
    SummarizationData data;
    job.together([&] { data = read_summarization(file, flags.recipe, tokenizer, max_records); });
    Console(job).notes(data.notes);
    return std::make_unique<ExampleList>(std::move(data.examples));
  };
  Inputs inputs;
  if (training) inputs.train = read(flags.train_files.back(), flags.max_train_samples);
  if (flags.holds_out()) inputs.held_out = read(flags.validation_files.back(), flags.max_eval_samples);
  return inputs;
}

}  // namespace strain
