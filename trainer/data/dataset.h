#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/batch_shape.h"

namespace strain {

inline constexpr int32_t kNoLabel = -100;

// A tokenized record, as a model takes it. `source` is never empty. A language model has either a `target` or
// `labels`, and a classifier has neither.
struct Example {
  std::vector<int32_t> source;
  std::vector<int32_t> target;  // for an encoder-decoder: what the decoder must write
  // For other models, this is the token that each position of `source` must predict, or kNoLabel. A causal
  // model predicts the next token, so these are transformers' labels shifted left by one.
  std::vector<int32_t> labels;
  std::vector<int64_t> lengths;  // the sequences' lengths if `source` is packed; otherwise empty
  std::vector<float> values;     // numbers that only the task's loss reads, such as a class or a score
};

// The sizes of an example's `source` and `target`.
struct Extent {
  int64_t source = 0;
  int64_t target = 0;

  int64_t tokens() const { return source + target; }
};

// Returns the shape of an example that has these sizes, and these `lengths` if it is packed.
BatchShape shape_of(Extent extent, std::span<const int64_t> lengths);

struct LengthStats {
  Extent mean, longest;
  bool packed = false;  // whether any example holds several sequences
};

// A list of examples, in file order. `draw` seeds a task's random choices, such as which tokens to mask.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual LengthStats length_stats() const = 0;

  // Every rank calls these three for every example of a step, so they must be cheap.
  virtual Extent extent(int64_t record) const = 0;
  virtual BatchShape shape(int64_t record) const = 0;
  virtual int64_t label_count(int64_t record, uint64_t draw) const = 0;

  virtual Example example(int64_t record, uint64_t draw) const = 0;

  // Says where an example came from, for messages: "train.jsonl, line 7". The line is known only for the
  // longest records, and not if they were packed or joined. For any other it returns "train.jsonl, example
  // 7".
  virtual std::string place(int64_t record) const { return "example " + std::to_string(record + 1); }
};

// Examples that are held in memory.
class ExampleList : public Dataset {
 public:
  void append(Example example) { examples_.push_back(std::move(example)); }
  const Example& operator[](int64_t record) const { return examples_.at(record); }

  int64_t size() const override { return std::ssize(examples_); }
  LengthStats length_stats() const override;
  Extent extent(int64_t record) const override;
  BatchShape shape(int64_t record) const override {
    return shape_of(extent(record), (*this)[record].lengths);
  }
  int64_t label_count(int64_t record, uint64_t draw) const override;
  Example example(int64_t record, uint64_t /*draw*/) const override { return (*this)[record]; }

 private:
  std::vector<Example> examples_;
};

}  // namespace strain
