#pragma once

#include <memory>
#include <vector>

#include "trainer/data/dataset.h"

namespace strain {

// A range of a data set's examples that is scored by itself.
struct DatasetPart {
  std::string name;
  int64_t first = 0;
  int64_t size = 0;
};

// Returns the examples of all the data sets, one after another. There must be at least one, and none is
// empty.
std::unique_ptr<Dataset> join_datasets(std::vector<std::unique_ptr<Dataset>> parts);

}  // namespace strain
