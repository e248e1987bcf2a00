#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/data/cache/token_file.h"
#include "trainer/data/tokenizing.h"

namespace strain {

// The examples to train on, or those to evaluate on, and all that they are made from.
class Split {
 public:
  // Reads no file. The tokenizer must outlive this.
  Split(Selection selection, const Recipe& recipe, const Tokenizer& tokenizer, const ModelLimits& limits);

  const std::vector<std::filesystem::path>& files() const { return selection_.files; }

  // For messages: "train.jsonl", or "a.csv and 2 more files".
  std::string name() const;

  // A digest of the settings and of what `describe` says of each file, but not of where the files lie.
  std::string key(const std::function<std::string(const std::filesystem::path&)>& describe) const;

  // Appends the examples, and returns what the user should know of them.
  std::vector<DataNote> tokenize(const Workers& workers, TokenWriter& writer) const;

  // The file's notes, with the names that the data files have now.
  std::vector<std::string> notes(const TokenFile& file) const;

  // Returns a digest of the examples, which checkpoints store to notice a change of data.
  std::string fingerprint(const TokenFile& file) const;

  // Throws if the file has no examples.
  std::unique_ptr<Dataset> dataset(std::unique_ptr<TokenFile> file) const;

 private:
  std::string located(const DataNote& note) const;

  Selection selection_;
  Recipe recipe_;  // with the lengths that hold for these records and this model
  const Tokenizer& tokenizer_;
  int64_t vocabulary_size_;
};

}  // namespace strain
