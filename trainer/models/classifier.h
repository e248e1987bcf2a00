// A sequence classification head, in place of a model's language-model head.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/task_settings.h"

namespace strain {

class Fields;
struct Model;

// The last block's unit has the head as the linear layer of this name.
inline constexpr const char* kClassifierHead = "head";

struct Classifier {
  LabelSet labels;
  // As in transformers, an encoder is read at a sequence's first token, and a decoder at the last one that is
  // not the pad token.
  bool reads_first_token = false;
  std::optional<int32_t> pad_token;

  // Returns the position at which a sequence is read.
  int64_t pooled_position(std::span<const int32_t> ids) const;
};

// Replaces the language-model head of an encoder or a decoder. The new head's tensors have the names that
// AutoModelForSequenceClassification gives them. Unless `keeps_stored_head` is set, they start afresh even if
// the model's folder has them.
void make_classifier(Model& model, const Fields& config, Classifier classifier, bool keeps_stored_head);

// This does the part of that work that is particular to BERT. It is defined with that family.
void add_bert_classifier(Model& model, const Fields& fields, int64_t outputs);

// Removes a parameter from the last block's unit, if it has one of that name. A folder may still hold it.
void remove_from_head(Model& model, std::string_view name);

}  // namespace strain
