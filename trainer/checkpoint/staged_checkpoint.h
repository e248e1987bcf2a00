#pragma once

#include <atomic>

#include "trainer/checkpoint/checksums.h"
#include "trainer/checkpoint/layout.h"

namespace strain {

// One rank's work on a checkpoint that is being written. Each rank writes its shards into the shared files,
// and then a receipt: a small file with the checksums of what it wrote. The first rank collects the receipts
// and completes the folder.
class StagedCheckpoint {
 public:
  // The constructor touches no file. `layout` and `states`, which are those to be written, must outlive the
  // object.
  StagedCheckpoint(const Layout& layout, std::filesystem::path staging, int rank,
                   std::span<const State> states = kStates);

  const std::filesystem::path& folder() const { return folder_; }
  std::span<const State> states() const { return states_; }

  // Writes this rank's shard of one unit, and returns once it is on the disk. `shard` must be a copy, because
  // its padding is removed in place.
  void write(size_t unit, State state, float* shard);

  // Writes this rank's receipt. Call it after the last write().
  void write_receipt() const;

  // Only the first rank calls this. It waits for all receipts, writes the remaining files and the manifest,
  // and flushes them to disk. It throws if `abandoned` is set while it waits.
  void complete(int ranks, const RunState& run, const ModelAssets& model_assets,
                const std::atomic<bool>& abandoned) const;

 private:
  std::vector<StoredFile> collect_receipts(int ranks, const std::atomic<bool>& abandoned) const;

  const Layout& layout_;
  std::filesystem::path folder_;
  int rank_;
  std::span<const State> states_;
  std::string receipt_;  // a line for each piece: its file's name, offset, length and checksum
};

}  // namespace strain
