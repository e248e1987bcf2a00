#include "trainer/generate/generate.h"

#include "runtime/launcher.h"
#include "trainer/cli/commands.h"
#include "trainer/io/input_lines.h"
#include "trainer/kernels/random.h"
#include "trainer/run/batch_inference.h"
#include "trainer/run/inference_model.h"
#include "trainer/run/libtorch.h"
#include "trainer/run/prompts.h"

namespace strain {

void generate(Job& job, const GenerateFlags& flags) {
  if (!flags.batch.input_file.empty()) return complete_file(job, flags);
  const Console console(job);
  // Single prompts are not divided among tasks, and srun gives each of them the same standard input.
  if (const std::optional<Launch> launch = launch_of_several(); launch && launch->rank != 0) {
    return console.note(
        fmt::format("{} started {} tasks, and only the first answers prompts; task {} ends here",
                    launch->launcher, launch->size, launch->rank));
  }
  console.notes(flags.notes);
  const auto device = open_compute_device(job, flags.model.use_cpu, flags.precision);
  Commits commits;
  const auto pretrained = open_pretrained(job, flags.model, /*task=*/nullptr, flags.seed, commits);
  Prompter prompter(flags, *pretrained, console);
  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  InferenceModel model(*pretrained, flags.precision, *device, *communicator);

  const auto answer = [&](std::vector<int32_t> prompt, int64_t number) {
    const TokenLists ids{std::move(prompt)};
    const std::array keys{derive(flags.seed, number)};
    console.say("{}",
                prompter.answer_line(continue_prompts(model.inference(), prompter.decoding(), ids, keys)[0]));
  };
  for (int64_t number = 1; number <= std::ssize(flags.prompts); ++number) {
    answer(prompter.encode(flags.prompts[number - 1], number), number);
  }
  if (!flags.prompts.empty()) return;
  for_each_input_line(
      [&](int64_t number, std::string_view line) { answer(prompter.encode_line(line, number), number); });
}

}  // namespace strain
