#pragma once

#include <vector>

#include "trainer/data/cache/token_writer.h"
#include "trainer/data/encoder.h"
#include "trainer/data/selection.h"
#include "trainer/data/workers.h"

namespace strain {

// Appends the examples in the files' order, and returns what the user should know of them. Neither they nor
// the first error depend on the number of workers.
std::vector<DataNote> tokenize_records(const Selection& selection, const Recipe& recipe,
                                       const Tokenizer& tokenizer, int64_t vocabulary_size,
                                       const Workers& workers, TokenWriter& writer);

}  // namespace strain
