#pragma once

#include <cstdint>
#include <string>

namespace strain {

// How a record becomes an example. An empty column name picks the first or the second column.
struct SummarizationFormat {
  std::string text_column;
  std::string summary_column;
  std::string source_prefix;
  int64_t max_source_length = 1024;
  int64_t max_target_length = 128;
};

}  // namespace strain
