#pragma once

#include <atomic>

#include "trainer/checkpoint/checksums.h"
#include "trainer/checkpoint/layout.h"

namespace strain {

// One rank's work on a checkpoint that is being written. Each rank writes its shards to their places in the
// shared files and hands in a receipt with their checksums; the first rank collects those and completes the
// folder.
class Draft {
 public:
  // Touches no file. `layout` must outlive it.
  Draft(const Layout& layout, std::filesystem::path staging, int rank);

  const std::filesystem::path& folder() const { return folder_; }

  // The bytes are on the disk when it returns. It rearranges `shard`, which must be a copy.
  void write(size_t unit, State state, float* shard);

  // After the last write.
  void hand_in() const;

  // On the first rank. Waits for all receipts, unless `abandoned` is set, and leaves the folder whole and
  // durable.
  void complete(int ranks, const RunState& run, const Companions& companions,
                const std::atomic<bool>& abandoned) const;

 private:
  std::vector<StoredFile> collect_receipts(int ranks, const std::atomic<bool>& abandoned) const;

  const Layout& layout_;
  std::filesystem::path folder_;
  int rank_;
  std::string receipt_;  // a line for each piece: its file's name, offset, length and checksum
};

}  // namespace strain
