#pragma once

#include <memory>

#include "trainer/text/components.h"

namespace strain::text {

// The model that spells a word with the tokens whose scores have the highest sum.
std::unique_ptr<Model> make_unigram(const Spec& spec);

}  // namespace strain::text
