// A mixture of data sets, and how many records it takes from each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace strain {

struct MixturePart {
  std::string name;          // unique in the mixture; the part's held-out loss is NAME_loss
  std::string place;         // where the user described it, as in "recipe.yaml, line 12"
  std::string dataset_name;  // a hub name, a folder or an s3:// prefix; empty if `files` are local
  std::string config_name;
  std::string split = "train";
  std::string data_dir;              // a folder inside the data set
  std::vector<std::string> files;    // names or patterns; if empty, the data set's layout gives them
  std::vector<std::string> columns;  // the only columns to read; empty for all
  std::optional<double> share;       // see Mixture::Sharing; with none, every record is taken
  bool is_held_out = false;          // the whole part is for evaluation
};

struct Mixture {
  // Says what a part's share means.
  enum class Sharing {
    kOfMixture,  // that share of the largest mixture that repeats no record, from the part's first records
    kRandomRecords,  // that share of the part's own records, chosen at random
    kFirstRecords,   // that share of the part's own records, from its start
  };

  std::vector<MixturePart> parts;  // empty if the run has no mixture
  Sharing sharing = Sharing::kOfMixture;
  std::optional<double> test_size;  // the records to hold out: a number, or a fraction if below 1
  uint64_t seed = 0;

  bool holds_out() const { return test_size || std::ranges::any_of(parts, &MixturePart::is_held_out); }
};

// A part's first `pool` records are put in a random order. The first `held_out` of that order are for
// evaluation, and the next `train` for training.
struct PartSize {
  int64_t pool = 0;
  int64_t held_out = 0;
  int64_t train = 0;
};

// Returns the size of each part, given the number of records that each has. Throws if nothing is left to
// train on.
std::vector<PartSize> part_sizes(const Mixture& mixture, std::span<const int64_t> records);

// Divides `total` in proportion to `sizes`, whose sum must be at least as large. The results add up to
// `total`.
std::vector<int64_t> apportion(int64_t total, std::span<const int64_t> sizes);

}  // namespace strain
