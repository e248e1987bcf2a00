#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

#include "trainer/data/dataset.h"

namespace strain {

// Gives a stored example its labels each time that it is drawn. This base class is for examples that were
// stored with their labels. A task overrides it to save that space, or to choose labels at random.
class Labeler {
 public:
  virtual ~Labeler() = default;

  // Returns how many positions of a stored example can have a label.
  virtual int64_t candidates(const Example& stored) const {
    return std::ssize(stored.target) + std::ssize(stored.labels) -
           std::ranges::count(stored.labels, kNoLabel);
  }

  // Returns how many of the candidates get a label. `key` seeds the random choices for one example and draw.
  // Every rank asks this about every example of a step, so it must not need the tokens.
  virtual int64_t label_count(int64_t candidates, uint64_t /*key*/) const { return candidates; }

  virtual void add_labels(Example& /*stored*/, uint64_t /*key*/) const {}

  // Returns the settings that change the labels, which checkpoints add to the training data's fingerprint.
  virtual std::string settings() const { return ""; }
};

// For a classifier's examples, which have no labelled tokens. Each counts as one label.
class WholeExampleLabeler : public Labeler {
 public:
  int64_t candidates(const Example& /*stored*/) const override { return 1; }
};

}  // namespace strain
