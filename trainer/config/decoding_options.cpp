#include <array>

#include "runtime/error.h"
#include "trainer/config/values.h"

namespace strain::config {
namespace {

constexpr Range kBeams{1, 1024, true, "a whole number from 1 to 1024"};
constexpr Range kCountOrNone{0, kLargestCount, true, "a whole number, 0 or more"};
constexpr Range kExponent{-100, 100, false, "a number from -100 to 100"};

#define CHOOSE(member, value) SET(train.evaluation.decoding.member, value)

// clang-format off
constexpr std::array kDecodingOptions = std::to_array<Option>({
  {"prompt", "TEXT", kGenerate, "Data", "An input; may be repeated [each line of standard input]",
   ADD(prompts, given.text)},
  {"task", "TASK", kGenerate, "Data", "sft for the chat format, or one of the model's task_specific_params",
   CHOOSE(task, name(given))},
  {"predict_with_generate", "", kWithData, "Evaluation", "Generate summaries and report ROUGE [only in strain evaluate]",
   SET(train.evaluation.predict_with_generate, boolean(given))},

  {"max_new_tokens", "N", kWithModel, "Decoding", "Tokens to generate at most [the model's limit, or 20]",
   CHOOSE(max_new_tokens, count(given))},
  {"max_length", "N", kWithModel, "Task", "mlm, clm, sft: tokens in a sequence; else --generation_max_length",
   SET(max_length, count(given))},
  {"generation_max_length", "N", kWithModel, "Decoding", "The same, counting a causal model's prompt",
   CHOOSE(max_length, count(given))},
  {"min_new_tokens", "N", kWithModel, "Decoding", "Tokens to generate before the text may end",
   CHOOSE(min_new_tokens, count(given, kCountOrNone))},
  {"min_length", "N", kWithModel, "Decoding", "The same, counting a causal model's prompt",
   CHOOSE(min_length, count(given, kCountOrNone))},
  {"num_beams generation_num_beams", "N", kWithModel, "Decoding", "Beams to search with [1]",
   CHOOSE(num_beams, count(given, kBeams))},
  {"length_penalty", "X", kWithModel, "Decoding", "A beam's score is divided by its length to this power [1]",
   CHOOSE(length_penalty, number(given, kExponent))},
  {"early_stopping", "", kWithModel, "Decoding", "End the search once as many texts have ended as there are beams",
   CHOOSE(early_stopping, boolean(given))},
  {"no_repeat_ngram_size", "N", kWithModel, "Decoding", "No run of N tokens may come twice; 0 for no rule [0]",
   CHOOSE(no_repeat_ngram_size, count(given, kCountOrNone))},
  {"repetition_penalty", "X", kWithModel, "Decoding", "Above 1, tokens of the text so far are less likely [1]",
   CHOOSE(repetition_penalty, number(given, kPositive))},
  {"do_sample", "", kWithModel, "Decoding", "Draw tokens at random",
   CHOOSE(do_sample, boolean(given))},
  {"temperature", "X", kWithModel, "Decoding", "Divides the logits before a draw; 0 is greedy [1]",
   CHOOSE(temperature, number(given, kNonNegative))},
  {"top_k", "N", kWithModel, "Decoding", "Draw from the N likeliest tokens; 0 for all [50]",
   CHOOSE(top_k, count(given, kCountOrNone))},
  {"top_p", "X", kWithModel, "Decoding", "Draw from the fewest tokens that together are this likely [1]",
   CHOOSE(top_p, number(given, kShare))},
});
// clang-format on

#undef CHOOSE

bool task_generates(const Recipe& recipe) {
  return recipe.task != nullptr && recipe.task->traits.generates_text;
}

// As in TRL it is the sequence length, except where text is generated, as in transformers.
void apply_max_length(Command command, Arguments& arguments) {
  if (!arguments.max_length) return;
  Recipe& recipe = arguments.train.data.recipe;
  const bool generates = command == kGenerate || task_generates(recipe);
  std::optional<int64_t>& length =
      generates ? arguments.train.evaluation.decoding.max_length : recipe.max_seq_length;
  if (length && length != arguments.max_length) {
    throw Error("--max_length {} and {} {} set the same length. Drop one of them.", *arguments.max_length,
                generates ? "--generation_max_length" : "--max_seq_length", *length);
  }
  length = arguments.max_length;
}

}  // namespace

std::span<const Option> decoding_options() { return kDecodingOptions; }

void finish_decoding(Command command, Arguments& arguments) {
  apply_max_length(command, arguments);
  if ((command & kWithData) == 0) return;
  EvaluationFlags& evaluation = arguments.train.evaluation;
  std::optional<bool>& generates = evaluation.predict_with_generate;
  const Recipe& recipe = arguments.train.data.recipe;
  if (generates == true && recipe.task != nullptr && !task_generates(recipe)) {
    throw Error("--predict_with_generate is for --task summarization. Remove the flag.");
  }
  if (generates == true && command != kEvaluate && !arguments.train.data.holds_out())
    arguments.train.notes.emplace_back("--predict_with_generate has no effect without --validation_file");
  generates = generates.value_or(command == kEvaluate && task_generates(recipe));
  if (!*generates && evaluation.decoding != DecodingChoices()) {
    arguments.train.notes.emplace_back(
        "the flags for decoding have no effect without --predict_with_generate");
  }
}

}  // namespace strain::config
