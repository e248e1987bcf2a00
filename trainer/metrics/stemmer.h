#pragma once

#include <string>

namespace strain {

// Returns the Porter stem of a word, with NLTK's changes to the original rules. The word must be lower-case
// ASCII and at least three letters long.
std::string porter_stem(std::string word);

}  // namespace strain
