#pragma once

#include <vector>

#include "trainer/data/cache/token_writer.h"
#include "trainer/data/encoder.h"
#include "trainer/data/selection.h"
#include "trainer/data/workers.h"

namespace strain {

// Appends the examples to `writer` in file order, and returns the notes for the user. Neither the result nor
// the first error depends on the number of workers.
std::vector<DataNote> tokenize_records(const Selection& selection, const Recipe& recipe,
                                       const Tokenizer& tokenizer, int64_t vocabulary_size,
                                       const Workers& workers, TokenWriter& writer);

}  // namespace strain
