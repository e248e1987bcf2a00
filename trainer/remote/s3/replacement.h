// S3 changes only one object at a time, so a model is replaced by way of one file, called the pivot. The
// other new files are first staged under hidden names. A replacement record then says which objects to read
// before the pivot is written, and which afterwards. For a reader that follows the record, writing the pivot
// replaces the whole model at once.
#pragma once

#include <map>
#include <string>

#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

constexpr const char* kReplacementRecord = ".strain-replacement.json";
constexpr std::string_view kStagedObjectPrefix = ".strain-staged-";  // + the contents' SHA-256
constexpr std::string_view kClaimObjectPrefix = ".strain-claim-";    // + a hash of run and folder

// Returns whether the name is one of those three kinds, and therefore not part of a model or a data set.
bool is_bookkeeping(std::string_view name);

// Maps some of a model's file names to the staged object to read instead, or to "" if the file counts as
// absent.
using Overlay = std::map<std::string, std::string>;

struct Replacement {
  std::string pivot;       // the pivot's name; empty if the upload only removes files
  std::string pivot_mark;  // the mark of the new pivot
  Overlay before;          // empty unless an earlier replacement was interrupted
  Overlay after;

  std::string text() const;
};

// Returns the overlay that applies now, according to the replacement record among `objects`. It is empty if
// there is no record. `objects` are named relative to `folder`.
Overlay current_overlay(Bucket& bucket, const std::string& folder, const Listing& objects);

}  // namespace strain::remote
