#pragma once

#include <memory>

#include "trainer/tokenizer/components.h"

namespace strain::text {

// The model that spells a word with the tokens whose scores have the highest sum.
std::unique_ptr<Model> make_unigram(const Spec& spec);

// The one that takes the longest token again and again, and gives up on the whole word if there is none.
std::unique_ptr<Model> make_word_piece(const Spec& spec);

// The one that starts from characters and joins neighbours in the order of its merges.
std::unique_ptr<Model> make_bpe(const Spec& spec);

}  // namespace strain::text
