// Turns a mixture of data sets into the records to read of each part. Every rank must make each call.
#pragma once

#include "trainer/data/selection.h"
#include "trainer/pretrained/locate.h"

namespace strain {

// Returns all the records of each part of `flags.mixture`. It finds the files, and reads none.
std::vector<Selection> locate_mixture(Job& job, const DataFlags& flags, Commits& commits);

// The records that the mixture takes from its parts. A part that gives none to a list is not in that list.
struct MixedRecords {
  std::vector<Selection> train;
  std::vector<Selection> held_out;
};

// `parts` is the result of locate_mixture(), and `records` says how many each has. Tells the user the result.
MixedRecords mix(Job& job, const DataFlags& flags, std::span<const Selection> parts,
                 std::span<const int64_t> records);

}  // namespace strain
