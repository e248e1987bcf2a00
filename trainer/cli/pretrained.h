#pragma once

#include <map>

#include "trainer/cli/locate.h"
#include "trainer/generate/decoding.h"
#include "trainer/models/fields.h"
#include "trainer/models/model.h"
#include "trainer/text/tokenizer.h"

namespace strain {

// A model's files, opened and checked against each other. No weights are loaded yet.
struct Pretrained {
  // `seed` is for the weights of a new model.
  Pretrained(ModelPaths where, const ModelFlags& flags, std::optional<Task> task, uint64_t seed);

  // The files that make the trained weights a Hugging Face folder, by name: config.json, the tokenizer's and
  // the like. Those of the model are read now, so call it once and early.
  std::map<std::string, std::string> companions() const;

  // The model's way of generating, with the user's choices.
  Decoding decoding(const DecodingChoices& choices) const;

  ModelPaths files;
  Tokenizer tokenizer;
  Fields config{""};  // of the trained model
  Model model;
  WeightSource weights;
  std::string chat_template;       // as named by the user
  std::vector<std::string> notes;  // for the user
};

}  // namespace strain
