// A reduce-scatter of 16-bit numbers whose error does not grow with the number of ranks.
//
// A ring rounds its sum at every rank. Here ranks send each other their 16-bit terms instead, and the
// receiver adds them in fp32 and rounds once. To send no more between nodes than a ring does, this happens in
// levels: first inside each node, and then among the nodes. With more than 16 nodes, a level among groups of
// nodes comes in between, which keeps the peers few and the messages large. So a number is rounded at most
// three times.
//
// After a level, each group of ranks holds one partial sum of the whole buffer. Each member holds a
// consecutive range of that sum's shards, at their usual offset in its own buffer. After the last level, the
// group is the whole job and the range is the rank's own shard.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/communicator.h"

namespace strain {

// Shards and the scratch buffer are multiples of this, and so is every piece that a schedule cuts them into.
inline constexpr int64_t kReductionAlignmentNumel = 32;

// One exchange of messages, and the sum that follows it. Offsets and sizes count elements.
struct ReductionRound {
  struct Piece {
    int peer;
    int64_t first;
    int64_t numel;
    bool in_scratch = false;  // otherwise in the whole buffer
  };

  std::vector<Piece> sends, receives;

  // The round adds `other_count` terms to this range of the whole buffer, which may be empty. The terms lie
  // `other_stride` apart from the start of the scratch buffer. The sum overwrites the range, unless it is
  // final.
  int64_t first = 0;
  int64_t numel = 0;
  int other_count = 0;
  int64_t other_stride = 0;
  float factor = 1;
  bool is_final = false;  // it is part of this rank's result
};

// One rank's part of the reduction. It depends only on the placement and the sizes, so a run gives the same
// bits each time.
class ReductionSchedule {
 public:
  // `nodes` is as Communicator::nodes() gives it.
  ReductionSchedule(std::span<const int> nodes, int rank);

  // Every rank has the same number of rounds. `scratch_numel` is at least the alignment times the ranks.
  std::vector<ReductionRound> rounds(int64_t shard_numel, int64_t scratch_numel, Reduction reduction) const;

 private:
  struct Shards {
    int first, end;
  };

  // Shards that one rank passes to another in a level.
  struct Flow {
    int peer;
    Shards shards;
    int receivers_first;  // the first shard that the receiver sums
    int term;             // 0 if both ranks were in one group; the others count from 1
  };

  struct Level {
    std::vector<Flow> sends, receives;
    Shards summed;
    int other_count;
    int most_other_count, most_shards;  // the maxima over all ranks
    float mean_factor;
  };

  // For each rank, its group and the shards that it holds.
  struct Holdings {
    std::vector<int> groups;
    std::vector<Shards> shards;
  };

  static Holdings regroup(const Holdings& before, std::vector<int> groups);
  static Level level_between(const Holdings& before, const Holdings& after, int rank);

  std::vector<Level> levels_;
};

}  // namespace strain
