// S3 changes one object at a time, so a model replaces another by way of one file, the pivot. The other new
// files are first staged under hidden names, and a record says how to read the prefix before and after the
// pivot is written. For a reader that follows the record, that one write replaces the whole model.
#pragma once

#include <map>
#include <string>

#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

constexpr const char* kReplacementRecord = ".strain-replacement.json";
constexpr std::string_view kStagedObjectPrefix = ".strain-staged-";  // and then the SHA-256 of the contents
constexpr std::string_view kClaimObjectPrefix =
    ".strain-claim-";  // and then a hash of the run and its folder

// Whether the name is one of those three kinds, and so no part of a model or a data set.
bool is_bookkeeping(std::string_view name);

// For some names of a model's files, the staged object to read in their place, or "" for no such file.
using Overlay = std::map<std::string, std::string>;

struct Replacement {
  std::string pivot;       // its name; empty if there are only files to remove
  std::string pivot_mark;  // the mark of the new pivot
  Overlay before;          // not empty only if an earlier replacement was cut short
  Overlay after;

  std::string text() const;
};

// What the record among `objects`, which are by their names below `folder`, says now. Empty if there is none.
Overlay current_overlay(Bucket& bucket, const std::string& folder, const Listing& objects);

}  // namespace strain::remote
