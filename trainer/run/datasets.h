#pragma once

#include <memory>

#include "trainer/data/joined_dataset.h"
#include "trainer/data/selection.h"
#include "trainer/models/model.h"
#include "trainer/pretrained/locate.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

// The records to train on and those to evaluate on. Either may have no files.
struct DataSelection {
  Selection train;
  Selection held_out;
  // With a mixture, these are all the records of each part, and `train` only lists their files.
  std::vector<Selection> mixture;
  bool is_for_training = true;
};

// Finds the files, and reads none. Every rank must call it.
DataSelection select_records(Job& job, const DataFlags& flags, bool training, Commits& commits);

struct Datasets {
  Recipe recipe;  // with the sequence length, the labels and the chat template's date filled in
  std::unique_ptr<Dataset> train;     // null if there are no such records
  std::unique_ptr<Dataset> held_out;  // null if there are no such records
  std::string fingerprint;            // a digest of the training examples, but not of their files' paths
  std::string held_out_fingerprint;
  std::vector<DatasetPart> held_out_parts;  // empty unless the run has a mixture of several parts
};

// Tokenizes the records, and tells the user what was cut or left out. `first_date` is the day on which a
// resumed run began, which its chat template goes on seeing as today. Every rank must call it.
Datasets load_datasets(Job& job, const DataFlags& flags, const DataSelection& chosen,
                       const Tokenizer& tokenizer, const Model& model, const std::string& first_date = "");

}  // namespace strain
