#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "trainer/data/cache/token_file.h"
#include "trainer/data/tokenizing.h"

namespace strain {

// The training split or the evaluation split: its files, and everything else that decides its examples.
class DataSplit {
 public:
  // The constructor reads no file. The recipe has its sequence length filled in, and the tokenizer must
  // outlive the split.
  DataSplit(Selection selection, const Recipe& recipe, const Tokenizer& tokenizer, int64_t vocabulary_size);

  const std::vector<std::filesystem::path>& files() const { return selection_.files; }

  // Returns a name for messages, such as "train.jsonl" or "a.csv and 2 more files".
  std::string name() const;

  // Returns a digest of the settings and of what `describe` returns for each file. The files' paths are not
  // part of it.
  std::string key(const std::function<std::string(const std::filesystem::path&)>& describe) const;

  // Reads all the files to count their records.
  int64_t count_records() const;

  // Appends the examples to `writer`, and returns the notes for the user.
  std::vector<DataNote> tokenize(const Workers& workers, TokenWriter& writer) const;

  // Returns one of the token file's notes, with the data files' current names filled in.
  std::string message(const DataNote& note) const;

  // Returns a digest of the examples, which checkpoints store to notice a change of data.
  std::string fingerprint(const TokenFile& file) const;

  // Throws if the file has no examples.
  std::unique_ptr<Dataset> dataset(std::unique_ptr<TokenFile> file) const;

 private:
  std::string located(const DataNote& note) const;

  Selection selection_;
  Recipe recipe_;  // with the lengths that apply to these records and this model
  const Tokenizer& tokenizer_;
  int64_t vocabulary_size_;
};

}  // namespace strain
