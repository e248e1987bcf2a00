#pragma once

#include <string>

namespace strain {

// Porter's stem of a lower-case ASCII word of three letters or more, with NLTK's changes to his rules.
std::string porter_stem(std::string word);

}  // namespace strain
