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

// Which of a sequence's tokens the head reads.
enum class Pooling {
  kLastToken,  // the last one that is not the pad token
  kFirstToken,
  kMean,  // all of them
};

struct Classifier {
  LabelSet labels;
  Pooling pooling = Pooling::kLastToken;
  std::optional<int32_t> pad_token;

  // Returns the position at which a sequence is read. The mean counts as being at the first.
  int64_t pooled_position(std::span<const int32_t> ids) const;
};

// Replaces the language-model head of an encoder or a decoder. The new head's tensors have the names that
// AutoModelForSequenceClassification gives them. Unless `keeps_stored_head` is set, they start afresh even if
// the model's folder has them.
void make_classifier(Model& model, const Fields& config, Classifier classifier, bool keeps_stored_head);

// Implements Model::add_classifier for decoders, whose head is one matrix named "score".
void add_score_head(Model& model, const Fields& config, Classifier& classifier);

// Removes the layer that gives the logits of tokens, whether or not it is tied to the embedding. `module` is
// its name in a folder.
void remove_language_head(Model& model, const std::string& module);

// Removes a parameter from the last block's unit, if it has one of that name. A folder may still hold it.
void remove_from_head(Model& model, std::string_view name);

}  // namespace strain
