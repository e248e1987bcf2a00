#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/recipe.h"
#include "trainer/text/tokenizer.h"

namespace strain {

struct SummarizationData {
  ExampleList examples;            // never empty
  std::vector<std::string> notes;  // for the user: records that were left out or cut
};

// The first `max_records` records of a JSON Lines file, tokenized on all of this rank's cores.
SummarizationData read_summarization(const std::filesystem::path& file, const Recipe& format,
                                     const Tokenizer& tokenizer, std::optional<int64_t> max_records);

}  // namespace strain
