#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

namespace strain {

// Implements --save_total_limit: it keeps the newest `limit` checkpoints of an output folder. Checkpoints
// that cannot be removed, and those of the `spared` steps, also stay and do not count towards the limit. It
// remembers which checkpoints are removable, so saving does not slow down as they pile up.
class Pruner {
 public:
  Pruner(std::filesystem::path output, int64_t limit, const std::set<int64_t>& spared = {});

  // Removes the oldest checkpoints, counting back from that of `step` and ignoring later ones. Does nothing
  // if `step` has no checkpoint. As in transformers, the checkpoint of `best_step` counts towards the limit
  // and always stays, so a limit of 1 can keep two.
  void prune(int64_t step, std::optional<int64_t> best_step = {});

 private:
  bool counts(int64_t step);

  std::filesystem::path output_;
  int64_t limit_;
  std::map<int64_t, bool> counts_;
};

}  // namespace strain
