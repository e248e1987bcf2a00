// A model's way to an s3:// prefix. One rank calls these.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/fetch.h"

namespace strain {

// Where a model goes, and who sends it.
struct Destination {
  std::string url;
  std::string run_id;               // the same in every start of one run, and in no other run
  bool overwrite = false;           // a model that another run of strain left there may be replaced
  std::vector<std::string> inputs;  // the s3:// keys, prefixes and patterns that the run reads

  // The run's output folder, which the caller holds. The run takes over a claim that was made from that
  // folder, and may replace an upload of the model that is in it now.
  std::filesystem::path folder;
  // In place of that, what an export reads. It takes over the claim of an earlier export of the same.
  std::string source;

  std::vector<std::string> files;  // names that the model is known to have, besides the usual ones
  std::string remedy =
      "Give another prefix, or --overwrite_output_dir to replace it.";  // if a model is there
};

// For every start of a run, before any work. Throws if another run has claimed the prefix, or if the upload
// would replace or remove an input, an object that strain did not write, or, unless `overwrite`, another
// run's model. Otherwise it leaves a claim there, which remembers for later starts what may be replaced.
void claim_destination(const Destination& destination, const Say& say);

// Gives up the claim of a run that will not be resumed. A failure to do so is ignored.
void release_destination(const Destination& destination) noexcept;

// Checks the destination again, puts `files`, which are relative to `folder`, in the place of the model that
// is there, and releases the claim. strain reads the old model or the new one at every moment, whichever
// request fails. Files that the run has already uploaded are not sent again. The folder is only read.
void upload_model(const std::filesystem::path& folder, const std::vector<std::string>& files,
                  const Destination& destination, const Say& say);

}  // namespace strain
