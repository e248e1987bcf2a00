#pragma once

#include <string>
#include <string_view>

namespace strain {

// F-measures, from 0 to 1.
struct Rouge {
  double rouge1 = 0;
  double rouge2 = 0;
  double rougeL = 0;
  double rougeLsum = 0;
};

// What the `rouge-score` package gives with use_stemmer=True. Only a to z and digits make words, and
// rougeLsum takes each line for a sentence. Both texts are UTF-8.
Rouge rouge(std::string_view prediction, std::string_view reference);

// The text with a line break after each sentence, as run_summarization.py prepares it for rougeLsum. That
// script asks NLTK's trained Punkt model where sentences end; this goes by a rule.
std::string one_sentence_a_line(std::string_view text);

}  // namespace strain
