#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/cli/commands.h"
#include "trainer/cli/input_lines.h"
#include "trainer/cli/libtorch.h"
#include "trainer/cli/pretrained.h"
#include "trainer/io/json_file.h"
#include "trainer/report/console.h"
#include "trainer/zero/parameters.h"

namespace strain {
namespace {

using nlohmann::json;

constexpr int64_t kDefaultNewTokens = 20;

// The model's own limit on new tokens. Its other settings are reported unless they change nothing.
int64_t read_generation_config(const std::filesystem::path& file, const Console& console) {
  const json config = read_json_object(file, "the generation configuration");
  const json neutral{{"num_beams", 1},
                     {"do_sample", false},
                     {"min_length", 0},
                     {"min_new_tokens", 0},
                     {"repetition_penalty", 1},
                     {"no_repeat_ngram_size", 0},
                     {"bad_words_ids", nullptr},
                     {"suppress_tokens", nullptr},
                     {"forced_bos_token_id", nullptr},
                     {"forced_eos_token_id", nullptr}};
  std::vector<std::string> unheeded;
  for (const auto& [key, value] : neutral.items()) {
    if (config.contains(key) && !config[key].is_null() && config[key] != value) unheeded.push_back(key);
  }
  if (!unheeded.empty()) {
    console.note(fmt::format("{}: decoding is greedy, so these have no effect: {}", file.string(),
                             fmt::join(unheeded, ", ")));
  }
  // max_length counts the decoder's start token.
  for (const auto& [key, counted] : {std::pair{"max_new_tokens", 0}, {"max_length", 1}}) {
    if (!config.contains(key) || config[key].is_null()) continue;
    if (config[key].is_number_unsigned() && config[key] > counted)
      return config[key].get<int64_t>() - counted;
    throw Error("{}: \"{}\" is {}; it must be a whole number above {}. Correct the file.", file.string(), key,
                config[key].dump(), counted);
  }
  return kDefaultNewTokens;
}

}  // namespace

void generate(Job& job, const GenerateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  const std::unique_ptr<Device> device =
      start_computing(job, flags.model.use_cpu, flags.precision, /*tf32=*/false);
  const Pretrained pretrained(locate_model(job, flags.model), flags.model, std::nullopt, 0);
  const auto config = pretrained.generation_config();
  const int64_t limit = flags.decoding.max_new_tokens.value_or(
      config ? read_generation_config(*config, console) : kDefaultNewTokens);
  const Plan plan = plan_inference(pretrained.model.units, flags.precision);
  const Parameters parameters(pretrained.model.units, plan, *device, 0, pretrained.weights);

  int64_t count = 0;
  const auto answer = [&](std::string_view prompt) {
    ++count;
    const std::string text = flags.recipe.source_prefix + std::string(prompt);
    std::vector<int32_t> ids = pretrained.tokenizer.encode(text);
    if (std::ssize(ids) > flags.recipe.max_source_length) {
      console.note(fmt::format("prompt {} was cut from {} tokens to --max_source_length {}", count,
                               ids.size(), flags.recipe.max_source_length));
      ids = pretrained.tokenizer.encode(text, flags.recipe.max_source_length);
    }
    if (ids.empty()) throw Error("prompt {} has no tokens. Give it some text.", count);
    std::string line =
        pretrained.tokenizer.readable(pretrained.model.generate(parameters.weights(), ids, limit));
    std::ranges::replace(line, '\n', ' ');
    console.say("{}", line);
  };
  for (const std::string& prompt : flags.prompts) answer(prompt);
  if (flags.prompts.empty()) for_each_input_line([&](int64_t, std::string_view line) { answer(line); });
}

}  // namespace strain
