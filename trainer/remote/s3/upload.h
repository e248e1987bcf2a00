// Uploads a model to an s3:// prefix. Only one rank should call these functions.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trainer/remote/fetch.h"

namespace strain {

// Says where a model goes, and which run sends it.
struct Destination {
  std::string url;
  std::string run_id;               // the same in every start of one run, and in no other run
  bool overwrite = false;           // whether to replace a model that another run of strain left there
  std::vector<std::string> inputs;  // the s3:// keys, prefixes and patterns that the run reads

  // The run's output folder, which the caller must have locked. The run takes over any claim that was made
  // from this folder, and may replace an earlier upload of the model that the folder holds now.
  std::filesystem::path folder;
  // An export sets this instead of `folder`, to the path that it reads. It takes over the claim of an earlier
  // export of the same path.
  std::string source;

  std::vector<std::string> files;  // the model's file names, if known, besides the usual ones
  std::string remedy =
      "Give another prefix, or --overwrite_output_dir to replace it.";  // shown if a model is already there
};

// Claims the prefix. Call it at every start of a run, before any work. It throws if another run has claimed
// the prefix, or if the upload would replace or remove an input, an object that strain did not write, or
// (without `overwrite`) another run's model. The claim records what may be replaced, for later starts of the
// run.
void claim_destination(const Destination& destination, const Notify& notify);

// Releases the claim of a run that will not be resumed. It ignores any failure.
void release_destination(const Destination& destination) noexcept;

// Checks the destination again, replaces the model there with `files`, and releases the claim. `files` are
// relative to `folder`, which is only read. Whichever request fails, strain always reads either the old model
// or the new one from the prefix. Files that the run has already uploaded are not sent again.
void upload_model(const std::filesystem::path& folder, const std::vector<std::string>& files,
                  const Destination& destination, const Notify& notify);

}  // namespace strain
