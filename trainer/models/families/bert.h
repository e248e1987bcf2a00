// The encoder and the masked-language-model head that BERT and RoBERTa share. All tokens have token type 0.
#pragma once

#include "trainer/models/scope.h"
#include "trainer/models/specs.h"

namespace strain::bert {

// The modules' names in a folder.
struct Names {
  std::string base;  // the encoder
  std::string head;  // the language-model head, whose name the next two continue
  std::string transform, transform_norm;
};

struct Config {
  Names names;
  int64_t vocabulary, width, hidden, layers, heads, positions, segments;
  Activation activation, head_activation;
  float dropout, attention_dropout, classifier_dropout, epsilon;
  double deviation;
  bool tied;
  std::optional<int64_t> padding;
  // If this is set, a padding token's position is its own id, and the other tokens count on from there.
  bool counts_after_padding = false;
};

// `vocabulary` and `padding` are the family's defaults.
Config read_config(const Fields& fields, Names names, int64_t vocabulary, int64_t padding);

// The first unit holds the embeddings and the head.
Model build(const Config& c);

// A classifier computes output(tanh(dense(x))) from each sequence's first token.
struct ClassifierLayout {
  std::string dense, output;  // the modules' names in a folder
  bool drops_input = false;   // whether there is dropout before the dense layer, besides that after it
};

// Implements Model::add_classifier.
void add_classifier(Model& model, const Config& c, const ClassifierLayout& layout, Classifier& classifier);

}  // namespace strain::bert
