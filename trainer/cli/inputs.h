#pragma once

#include <memory>

#include "runtime/job.h"
#include "trainer/data/dataset.h"
#include "trainer/data/recipe.h"
#include "trainer/text/tokenizer.h"

namespace strain {

struct Inputs {
  std::unique_ptr<Dataset> train;     // null unless `training`
  std::unique_ptr<Dataset> held_out;  // null where there are no such records
  std::string fingerprint;            // of the training examples, wherever their files lie
};

// Finds and tokenizes the records, and tells the user what was cut or left out. Every rank must call it.
Inputs load_inputs(Job& job, const DataFlags& flags, const Tokenizer& tokenizer, const ModelLimits& limits,
                   bool training);

}  // namespace strain
