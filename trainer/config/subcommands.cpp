#include "trainer/config/subcommands.h"

#include <array>

#include "runtime/error.h"
#include "trainer/config/spelling.h"
#include "trainer/config/words.h"
#include "trainer/io/unicode.h"

namespace strain::config {
namespace {

constexpr std::array kSubcommands = std::to_array<Subcommand>({
    {kTrain, "train", "Train a model, on one rank or many",
     R"(  strain train --task summarization --model_name_or_path google-t5/t5-small \
      --train_file news.jsonl --source_prefix "summarize: " --output_dir out
  srun -N2 --ntasks-per-node=4 --mpi=pmix --deepspeed=ds.json strain train ...)"},
    {kPlan, "plan", "Estimate the memory that strain train would need, and find settings that fit",
     "  strain plan --model_name_or_path google-t5/t5-3b --deepspeed ds.json --world_size 8 --gpu_memory "
     "40G"},
    {kPreview, "preview", "Show the tokens that strain train would learn; needs no weights or GPU",
     "  strain preview --task sft --model_name_or_path Qwen/Qwen3-8B --train_file chats.jsonl"},
    {kEvaluate, "evaluate", "Print a model's loss, accuracy or ROUGE on a file",
     "  strain evaluate --task summarization --model_name_or_path out --validation_file held-out.jsonl"},
    {kGenerate, "generate", "Print a model's answer to each prompt, or complete a file of records",
     R"(  strain generate --model_name_or_path out --prompt "summarize: The council met on Monday ..."
  strain generate --model_name_or_path out --task sft --input_file chats.jsonl --output_file answers.jsonl)"},
    {kExport, "export",
     "Convert a checkpoint to a Hugging Face model folder, or merge an adapter into its model",
     "  strain export out/checkpoint-500 model --dtype bf16\n  strain export out "
     "s3://bucket/models/summarizer",
     " CHECKPOINT OUT"},
    {kDownload, "download", "Download a model or a data set in advance, for nodes without network access",
     "  strain download --model_name_or_path google-t5/t5-base --dataset_name abisee/cnn_dailymail \\\n"
     "      --dataset_config_name 3.0.0"},
    {kTokenize, "tokenize", "Read one JSON string per line, and print its token ids as a JSON list",
     R"(  echo '"Hello, world"' | strain tokenize --tokenizer_name google-t5/t5-small)"},
    {kSelftest, "selftest", "Check the collectives, the kernels and training on these nodes",
     "  srun -N2 --ntasks-per-node=4 --gpus-per-node=4 --deepspeed strain selftest"},
});

}  // namespace

std::span<const Subcommand> subcommands() { return kSubcommands; }

const Subcommand& find_subcommand(const std::string& word) {
  std::vector<std::string> names;
  for (const Subcommand& each : kSubcommands) {
    if (word == each.name) return each;
    names.emplace_back(each.name);
  }
  const auto meant = word == "eval" ? "evaluate" : correct_spelling(word, names);
  throw Error("{} is not a command. {}", in_quotes(word),
              meant ? fmt::format("Did you mean {}?", *meant)
                    : fmt::format("The commands are {}.", join_as_prose(names, "and")));
}

std::string overview() {
  std::string text = "Multi-node training under Slurm\nUsage: strain COMMAND [FLAGS]\n\nCommands:\n";
  for (const Subcommand& each : kSubcommands) text += fmt::format("  {:10}{}\n", each.name, each.summary);
  return text + fmt::format(
                    "\nExamples:\n{}\n\nstrain COMMAND --help lists a command's flags; strain --version "
                    "prints the version.\n",
                    kSubcommands.front().examples);
}

}  // namespace strain::config
