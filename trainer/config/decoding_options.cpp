#include <array>

#include "runtime/error.h"
#include "trainer/config/values.h"

namespace strain::config {
namespace {

constexpr Range kBeams{1, 1024, true, "a whole number from 1 to 1024"};
constexpr Range kCountFromZero{0, kLargestCount, true, "a whole number, 0 or more"};
constexpr Range kExponent{-100, 100, false, "a number from -100 to 100"};

#define CHOOSE(member, value) SET(train.evaluation.decoding.member, value)

// clang-format off
constexpr std::array kDecodingOptions = std::to_array<Option>({
  {"prompt", "TEXT", kGenerate, "Data", "A prompt; repeat the flag for more [each line of standard input]",
   ADD(prompts, given.text)},
  {"input_file", "FILE", kGenerate, "Data", "Complete each record of this file; the ranks share the work",
   SET(batch_inference.input_file, name(given))},
  {"output_file", "FILE", kGenerate, "Output", "Where the records of --input_file go, as JSON Lines, each with a completion",
   SET(batch_inference.output_file, name(given))},
  {"text_column", "NAME", kGenerate, "Task", "The column of --input_file with the prompt [prompt or messages]",
   SET(train.data.recipe.text_column, name(given))},
  {"per_device_eval_batch_size", "N", kGenerate, "Decoding", "The most sequences of --input_file that a rank decodes at once [64]",
   SET(batch_inference.batch_size, count(given))},
  {"task", "TASK", kGenerate, "Data", "sft to apply the chat template, or a key of the model's task_specific_params",
   CHOOSE(task, name(given))},
  {"predict_with_generate", "", kWithData, "Evaluation", "Generate text, and report ROUGE or BLEU [true only in strain evaluate]",
   SET(train.evaluation.predict_with_generate, boolean(given))},

  {"max_new_tokens", "N", kWithModel, "Decoding", "Generate at most N tokens [the model's limit, or 20]",
   CHOOSE(max_new_tokens, count(given))},
  {"max_length", "N", kWithModel, "Task", "Means --generation_max_length if text is generated, else --max_seq_length",
   SET(max_length, count(given))},
  {"generation_max_length", "N", kWithModel, "Decoding", "Like --max_new_tokens, but a causal model's prompt counts too",
   CHOOSE(max_length, count(given))},
  {"min_new_tokens", "N", kWithModel, "Decoding", "Generate at least N tokens",
   CHOOSE(min_new_tokens, count(given, kCountFromZero))},
  {"min_length", "N", kWithModel, "Decoding", "Like --min_new_tokens, but a causal model's prompt counts too",
   CHOOSE(min_length, count(given, kCountFromZero))},
  {"num_beams generation_num_beams", "N", kWithModel, "Decoding", "The number of beams in beam search [1]",
   CHOOSE(num_beams, count(given, kBeams))},
  {"length_penalty", "X", kWithModel, "Decoding", "Divide a beam's score by its length to this power [1]",
   CHOOSE(length_penalty, number(given, kExponent))},
  {"early_stopping", "", kWithModel, "Decoding", "Stop beam search as soon as --num_beams candidates are complete",
   CHOOSE(early_stopping, boolean(given))},
  {"no_repeat_ngram_size", "N", kWithModel, "Decoding", "Never repeat a sequence of N tokens; 0 allows repeats [0]",
   CHOOSE(no_repeat_ngram_size, count(given, kCountFromZero))},
  {"repetition_penalty", "X", kWithModel, "Decoding", "Above 1, make tokens that already occur less likely [1]",
   CHOOSE(repetition_penalty, number(given, kPositive))},
  {"do_sample", "", kWithModel, "Decoding", "Sample tokens at random, instead of taking the likeliest",
   CHOOSE(do_sample, boolean(given))},
  {"temperature", "X", kWithModel, "Decoding", "Divide the logits by X before sampling; 0 is greedy [1]",
   CHOOSE(temperature, number(given, kNonNegative))},
  {"top_k", "N", kWithModel, "Decoding", "Sample from the N likeliest tokens; 0 for all [50]",
   CHOOSE(top_k, count(given, kCountFromZero))},
  {"top_p", "X", kWithModel, "Decoding", "Sample from the likeliest tokens whose probabilities add up to X [1]",
   CHOOSE(top_p, number(given, kFraction))},
});
// clang-format on

#undef CHOOSE

bool task_generates(const Recipe& recipe) {
  return recipe.task != nullptr && recipe.task->traits.generates_text;
}

std::string tasks_that_generate(TaskList tasks) {
  std::vector<std::string> names;
  for (const TaskRules* task : tasks) {
    if (task->traits.generates_text) names.emplace_back(task->traits.name);
  }
  return join_as_prose(names, "or");
}

// --max_length is the sequence length, as in TRL. Where text is generated it limits that text instead, as in
// transformers.
void apply_max_length(Command command, Arguments& arguments) {
  if (!arguments.max_length) return;
  Recipe& recipe = arguments.train.data.recipe;
  if ((command == kTrain || command == kPreview || command == kEvaluate) && recipe.task == nullptr) return;
  const bool generates = command == kGenerate || task_generates(recipe);
  std::optional<int64_t>& length =
      generates ? arguments.train.evaluation.decoding.max_length : recipe.max_seq_length;
  if (length && length != arguments.max_length) {
    arguments.mistakes.add(fmt::format("--max_length {} and {} {} set the same length. Drop one of them.",
                                       *arguments.max_length,
                                       generates ? "--generation_max_length" : "--max_seq_length", *length));
  }
  length = arguments.max_length;
}

void check_batch_inference(Arguments& arguments) {
  const BatchInferenceFlags& flags = arguments.batch_inference;
  const Recipe& recipe = arguments.train.data.recipe;
  std::vector<std::string>& notes = arguments.train.notes;
  if (!recipe.target_lang.empty() &&
      (recipe.source_lang.empty() || arguments.train.evaluation.decoding.task != "translation"))
    notes.emplace_back("--target_lang has no effect without --task translation and --source_lang");
  if (flags.input_file.empty() && flags.output_file.empty()) {
    if (!recipe.text_column.empty()) notes.emplace_back("--text_column has no effect without --input_file");
    if (!recipe.source_lang.empty() && recipe.target_lang.empty())
      notes.emplace_back("--source_lang has no effect without --input_file or --target_lang");
    if (flags.batch_size != BatchInferenceFlags().batch_size)
      notes.emplace_back("--per_device_eval_batch_size has no effect without --input_file");
    return;
  }
  if (flags.input_file.empty()) report_missing(arguments, "--input_file", "prompts.jsonl");
  if (flags.output_file.empty()) report_missing(arguments, "--output_file", "completions.jsonl");
  if (!arguments.prompts.empty())
    arguments.mistakes.add("--prompt and --input_file both give the prompts. Drop one of them.");
  if (arguments.json) notes.emplace_back("--json has no effect; --output_file is always JSON Lines");
}

}  // namespace

std::span<const Option> decoding_options() { return kDecodingOptions; }

void finish_decoding(Command command, Arguments& arguments) {
  apply_max_length(command, arguments);
  if (command == kGenerate) check_batch_inference(arguments);
  if ((command & kWithData) == 0) return;
  EvaluationFlags& evaluation = arguments.train.evaluation;
  std::optional<bool>& generates = evaluation.predict_with_generate;
  const Recipe& recipe = arguments.train.data.recipe;
  if (generates == true && recipe.task != nullptr && !task_generates(recipe)) {
    arguments.mistakes.add(
        fmt::format("--predict_with_generate is for --task {}. With --task {}, use strain generate to get "
                    "the model's output.",
                    tasks_that_generate(arguments.tasks), recipe.task->traits.name));
  }
  if (generates == true && command != kEvaluate && !arguments.train.data.holds_out())
    arguments.train.notes.emplace_back("--predict_with_generate has no effect without --validation_file");
  generates = generates.value_or(command == kEvaluate && task_generates(recipe));
  if (!*generates && evaluation.decoding != DecodingChoices()) {
    arguments.train.notes.emplace_back("the decoding flags have no effect without --predict_with_generate");
  }
}

}  // namespace strain::config
