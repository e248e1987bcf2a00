#pragma once

#include <memory>

#include "trainer/data/dataset.h"
#include "trainer/data/selection.h"
#include "trainer/models/model.h"
#include "trainer/pretrained/locate.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

// The records to train on and those to evaluate on. Either may have no files.
struct DataSelection {
  Selection train;
  Selection held_out;
};

// Finds the files, and reads none. Every rank must call it.
DataSelection select_records(Job& job, const DataFlags& flags, bool training, Commits& commits);

struct Datasets {
  std::unique_ptr<Dataset> train;     // null if there are no such records
  std::unique_ptr<Dataset> held_out;  // null if there are no such records
  std::string fingerprint;            // a digest of the training examples, but not of their files' paths
  std::string held_out_fingerprint;
  std::optional<int64_t>
      sequence_length;  // --max_seq_length as the task, the model and the tokenizer settle it
};

// Tokenizes the records, and tells the user what was cut or left out. Every rank must call it.
Datasets load_datasets(Job& job, const DataFlags& flags, const DataSelection& chosen,
                       const Tokenizer& tokenizer, const Model& model);

// Returns the first rank's date, as in 2025-01-31. Every rank must call it.
std::string todays_date(Job& job);

}  // namespace strain
