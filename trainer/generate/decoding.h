#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trainer/config/decoding_choices.h"

namespace strain {

class Fields;

// The settings of transformers' GenerationConfig, with its defaults.
struct Decoding {
  // A limit on the number of generated tokens. With `counts_start`, it also counts the tokens that they
  // follow.
  struct Length {
    int64_t tokens = 0;
    bool counts_start = false;

    int64_t after(int64_t start_tokens) const { return tokens - (counts_start ? start_tokens : 0); }
  };
  enum class Stopping { kHeuristic, kEarly, kNever };

  Length most{20}, least;
  int64_t num_beams = 1, no_repeat_ngram_size = 0, top_k = 50;
  double length_penalty = 1, repetition_penalty = 1, temperature = 1, top_p = 1, min_p = 0;
  bool do_sample = false;
  Stopping stopping = Stopping::kHeuristic;
  std::vector<int32_t> end_tokens, suppressed_tokens;
  std::string prefix;              // the text that the task puts before a prompt
  std::vector<std::string> notes;  // messages for the user about settings that have no effect
};

// Returns a text that differs if two decodings may choose different tokens.
std::string describe_decoding(const Decoding& decoding);

// The user's choices override the task's settings, which override generation_config.json. If that file is
// absent, `generation` is null, and its keys are read from config.json.
Decoding resolve_decoding(const DecodingChoices& choices, const Fields& config, const Fields* generation,
                          int64_t vocabulary_size);

}  // namespace strain
