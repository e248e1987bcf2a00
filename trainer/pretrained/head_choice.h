// Decides whether a model's classification head can stay, given the labels of the records.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "trainer/data/task_settings.h"
#include "trainer/models/fields.h"

namespace strain {

// What a classifier's config.json says of its head.
struct StoredHead {
  std::vector<std::string> names;
  std::optional<ProblemType> problem;
};

// Returns nothing unless the configuration is that of a model for sequence classification.
std::optional<StoredHead> stored_head(const Fields& config);

struct HeadChoice {
  LabelSet labels;
  bool keeps_weights = false;
};

// A head that is only evaluated always stays. A label that it lacks is then refused with its record.
HeadChoice choose_head(const std::optional<StoredHead>& stored, const FoundLabels& found);

}  // namespace strain
