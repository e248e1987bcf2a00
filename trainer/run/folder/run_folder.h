#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/job.h"
#include "trainer/run/folder/output_folder.h"

namespace strain {

// The output folder as the whole job sees it. The first rank holds the folder's lock and writes its files.
// The other ranks write only their shards of checkpoints.
class RunFolder {
 public:
  // Makes the folder and locks it. Fails the job if the run saves checkpoints and some rank does not see the
  // folder. Every rank must call it.
  RunFolder(Job& job, const TrainFlags& flags);

  // The first rank runs `work`, and the others wait for it. Every rank must call it.
  void on_first_rank(const std::function<void(OutputFolder&)>& work) const;

  // Returns null on every rank but the first.
  OutputFolder* files() const { return files_.get(); }

  // Whether all ranks see the same folder, as checkpoints need.
  bool is_shared() const { return is_shared_; }

  // Returns a random name that no other job has, and that is the same on all ranks.
  const std::string& token() const { return token_; }

 private:
  Job& job_;
  std::unique_ptr<OutputFolder> files_;
  std::string token_;
  bool is_shared_ = false;
};

}  // namespace strain
