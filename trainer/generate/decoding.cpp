#include "trainer/generate/decoding.h"

#include <fmt/ranges.h>

#include "runtime/error.h"
#include "trainer/models/fields.h"

namespace strain {
namespace {

// The settings that strain does not support, each with the value at which it has no effect.
constexpr std::pair<const char*, const char*> kUnsupported[] = {{"bad_words_ids", "[]"},
                                                                {"begin_suppress_tokens", "[]"},
                                                                {"diversity_penalty", "0"},
                                                                {"dola_layers", "null"},
                                                                {"encoder_no_repeat_ngram_size", "0"},
                                                                {"encoder_repetition_penalty", "1"},
                                                                {"epsilon_cutoff", "0"},
                                                                {"eta_cutoff", "0"},
                                                                {"exponential_decay_length_penalty", "null"},
                                                                {"force_words_ids", "[]"},
                                                                {"forced_bos_token_id", "null"},
                                                                {"forced_eos_token_id", "null"},
                                                                {"guidance_scale", "1"},
                                                                {"max_time", "null"},
                                                                {"num_beam_groups", "1"},
                                                                {"num_return_sequences", "1"},
                                                                {"penalty_alpha", "0"},
                                                                {"renormalize_logits", "false"},
                                                                {"sequence_bias", "null"},
                                                                {"stop_strings", "[]"},
                                                                {"top_h", "null"},
                                                                {"typical_p", "1"}};

void read_length(const Fields& fields, const char* whole, const char* generated, int64_t least,
                 Decoding::Length& length) {
  if (fields.has(whole)) length = {fields.integer(whole, 0, least, INT32_MAX), true};
  if (fields.has(generated)) length = {fields.integer(generated, 0, least, INT32_MAX), false};
}

void read_settings(const Fields& fields, int64_t vocabulary_size, Decoding& d) {
  read_length(fields, "max_length", "max_new_tokens", 1, d.most);
  read_length(fields, "min_length", "min_new_tokens", 0, d.least);
  d.num_beams = fields.integer("num_beams", d.num_beams, 1, 1024);
  d.no_repeat_ngram_size = fields.integer("no_repeat_ngram_size", d.no_repeat_ngram_size, 0, INT32_MAX);
  d.top_k = fields.integer("top_k", d.top_k, 0, INT32_MAX);
  d.length_penalty = fields.real("length_penalty", d.length_penalty, -100, 100);
  d.repetition_penalty = fields.real("repetition_penalty", d.repetition_penalty, 1e-9, 1e9);
  d.temperature = fields.real("temperature", d.temperature, 0, 1e9);
  d.top_p = fields.real("top_p", d.top_p, 0, 1);
  d.min_p = fields.real("min_p", d.min_p, 0, 1);
  d.do_sample = fields.flag("do_sample", d.do_sample);
  if (fields.has("early_stopping")) {
    d.stopping = fields.shown("early_stopping") == R"("never")" ? Decoding::Stopping::kNever
                 : fields.flag("early_stopping", false)         ? Decoding::Stopping::kEarly
                                                                : Decoding::Stopping::kHeuristic;
  }
  if (fields.has("eos_token_id")) d.end_tokens = fields.ids("eos_token_id", INT32_MAX);
  if (fields.has("suppress_tokens")) d.suppressed_tokens = fields.ids("suppress_tokens", vocabulary_size);
  d.prefix = fields.text("prefix", d.prefix);

  std::vector<std::string_view> unsupported;
  for (const auto& [key, neutral] : kUnsupported) {
    if (!fields.is_unset_or(key, neutral)) unsupported.emplace_back(key);
  }
  if (unsupported.empty()) return;
  d.notes.push_back(fmt::format("{}: not implemented, so the text may differ from transformers': {}",
                                fields.origin(), fmt::join(unsupported, ", ")));
}

void apply(const DecodingChoices& choices, Decoding& d) {
  if (choices.max_length) d.most = {*choices.max_length, true};
  if (choices.max_new_tokens) d.most = {*choices.max_new_tokens, false};
  if (choices.min_length) d.least = {*choices.min_length, true};
  if (choices.min_new_tokens) d.least = {*choices.min_new_tokens, false};
  d.num_beams = choices.num_beams.value_or(d.num_beams);
  d.no_repeat_ngram_size = choices.no_repeat_ngram_size.value_or(d.no_repeat_ngram_size);
  d.top_k = choices.top_k.value_or(d.top_k);
  d.length_penalty = choices.length_penalty.value_or(d.length_penalty);
  d.repetition_penalty = choices.repetition_penalty.value_or(d.repetition_penalty);
  d.temperature = choices.temperature.value_or(d.temperature);
  d.top_p = choices.top_p.value_or(d.top_p);
  d.do_sample = choices.do_sample.value_or(d.do_sample) && d.temperature > 0;
  if (choices.early_stopping)
    d.stopping = *choices.early_stopping ? Decoding::Stopping::kEarly : Decoding::Stopping::kHeuristic;

  if (!d.do_sample && (choices.top_k || choices.top_p || choices.temperature > 0)) {
    d.notes.emplace_back("--temperature, --top_k and --top_p have no effect without --do_sample");
  }
  if (d.num_beams == 1 && (choices.length_penalty || choices.early_stopping)) {
    d.notes.emplace_back("--length_penalty and --early_stopping have no effect without --num_beams");
  }
}

}  // namespace

std::string describe_decoding(const Decoding& decoding) {
  const Decoding& d = decoding;
  return fmt::format(
      "{}", std::tuple(d.most.tokens, d.most.counts_start, d.least.tokens, d.least.counts_start, d.num_beams,
                       d.no_repeat_ngram_size, d.top_k, d.length_penalty, d.repetition_penalty, d.temperature,
                       d.top_p, d.min_p, d.do_sample, static_cast<int>(d.stopping), d.end_tokens,
                       d.suppressed_tokens));
}

Decoding resolve_decoding(const DecodingChoices& choices, const Fields& config, const Fields* generation,
                          int64_t vocabulary_size) {
  Decoding decoding{.end_tokens = config.ids("eos_token_id", INT32_MAX)};
  read_settings(generation != nullptr ? *generation : config, vocabulary_size, decoding);
  if (!choices.task.empty()) {
    const Fields tasks = config.child("task_specific_params");
    if (!tasks.has(choices.task)) {
      throw Error("{}: \"task_specific_params\" has nothing for --task {}. {}", config.origin(), choices.task,
                  tasks.keys().empty() ? "Leave the flag out."
                                       : fmt::format("It has {}.", fmt::join(tasks.keys(), ", ")));
    }
    read_settings(tasks.child(choices.task), vocabulary_size, decoding);
  }
  apply(choices, decoding);
  // A model with a small vocabulary may keep its family's default end token, which it can never generate.
  std::erase_if(decoding.end_tokens, [&](int32_t id) { return id >= vocabulary_size; });
  return decoding;
}

}  // namespace strain
