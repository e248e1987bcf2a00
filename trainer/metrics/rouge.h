// ROUGE, the word-overlap score with which summaries are evaluated.
#pragma once

#include <string>
#include <string_view>

namespace strain {

// Each score is an F-measure between 0 and 1.
struct Rouge {
  double rouge1 = 0;
  double rouge2 = 0;
  double rougeL = 0;
  double rougeLsum = 0;
};

// Returns the scores that the `rouge-score` package gives with use_stemmer=True. Words consist only of the
// letters a to z and digits, and rougeLsum treats each line as a sentence. Both texts are UTF-8.
Rouge rouge(std::string_view prediction, std::string_view reference);

// Returns the text with a line break after each sentence, which is how transformers' run_summarization.py
// prepares it for rougeLsum. That script finds sentence ends with NLTK's trained Punkt model, whereas this
// function uses a fixed rule.
std::string one_sentence_a_line(std::string_view text);

}  // namespace strain
