#include "trainer/formats/deepspeed/zero_partitions.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/formats/torch_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr const char* kAskIfMixed = "Are the files all from one run and one step?";

// Walks through a sequence of flat tensors, and assigns their elements in order to the model's tensors.
class PartitionCursor {
 public:
  explicit PartitionCursor(std::vector<std::shared_ptr<const StoredTensor>> flats)
      : flats_(std::move(flats)) {}

  void assign(int64_t numel, JoinedTensor& tensor) {
    while (numel > 0) {
      if (index_ == flats_.size()) {
        throw Error("{}: the fp32 weights end in the middle of {}. {}", last_file(), in_quotes(tensor.name),
                    kAskIfMixed);
      }
      const int64_t count = std::min(numel, flats_[index_]->numel - used_);
      if (count > 0) tensor.pieces.push_back({flats_[index_], used_, count});
      numel -= count;
      used_ += count;
      if (used_ == flats_[index_]->numel) {
        ++index_;
        used_ = 0;
      }
    }
  }

  void finish(int64_t max_padding) const {
    int64_t left = -used_;
    for (size_t i = index_; i < flats_.size() && left <= max_padding; ++i) left += flats_[i]->numel;
    if (left > max_padding) {
      throw Error("{}: there are more fp32 weights than the model has. {}", last_file(), kAskIfMixed);
    }
  }

 private:
  std::string last_file() const { return flats_.back()->file->path(); }

  std::vector<std::shared_ptr<const StoredTensor>> flats_;
  size_t index_ = 0;
  int64_t used_ = 0;
};

// DeepSpeed stores either one number or a list with one for each group.
int64_t partition_count(const Pickled& count) {
  int64_t most = count.integer;
  for (const Pickled* each : count.items) most = std::max(most, each->integer);
  return most;
}

// Python pickles the stage's enumerator by value or, in some versions, by name. Stage 1's bf16 optimizer does
// not store a stage at all.
bool is_stage_2(const Pickled& stage) {
  return stage.integer == 2 || stage.at(0).integer == 2 || stage.at(1).text == "gradients";
}

}  // namespace

ZeroPartitions::ZeroPartitions(const ZeroFiles& files) {
  for (int64_t rank = 0, ranks = 1; rank < ranks; ++rank) {
    const TorchFile file(files.optimizer_file(rank), "a rank's part of the checkpoint");
    const Pickled& state = file.root().at("optimizer_state_dict");
    const Pickled& flats =
        state.at(files.is_stage_3() ? "fp32_flat_groups" : "single_partition_of_fp32_groups");
    const int64_t count = partition_count(state.at("partition_count"));
    if (flats.items.empty() || count < 1) {
      throw Error("{}: it holds no fp32 weights of the ZeRO stage that the model file shows. {}",
                  file.path().string(), kAskIfMixed);
    }
    if (rank == 0) {
      files.check_ranks(ranks = count);
      stage_ = files.is_stage_3() ? 3 : is_stage_2(state.at("zero_stage")) ? 2 : 1;
    }
    Flats& own = flats_.emplace_back();
    for (const Pickled* flat : flats.items) {
      own.push_back(std::make_shared<StoredTensor>(file.tensor(*flat, "a partition of the weights")));
    }
    const auto is_alike = [&](const auto& flat) { return flat->dtype == flats_[0][0]->dtype; };
    if (count != ranks || own.size() != flats_[0].size() || !std::ranges::all_of(own, is_alike)) {
      throw Error("{}: it does not belong with rank 0's file: its ranks, groups or precision differ. {}",
                  file.path().string(), kAskIfMixed);
    }
  }
}

std::vector<JoinedTensor> ZeroPartitions::join(ParameterGroups groups) const {
  stage_ == 3 ? assign_by_tensor(groups) : assign_by_group(groups);
  std::vector<JoinedTensor> tensors;
  for (auto& group : groups) std::ranges::move(group, std::back_inserter(tensors));
  for (JoinedTensor& tensor : tensors) tensor.dtype = flats_[0][0]->dtype;
  return tensors;
}

// Stages 1 and 2 concatenate a group's tensors, pad the result to a multiple of twice the rank count, and
// split it among the ranks.
void ZeroPartitions::assign_by_group(ParameterGroups& groups) const {
  if (groups.size() != flats_[0].size()) {
    throw Error("{}: it has {} parameter groups, and the model file has {}. {}",
                flats_[0][0]->file->path().string(), flats_[0].size(), groups.size(), kAskIfMixed);
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    Flats row;
    for (const Flats& own : flats_) row.push_back(own[group]);
    PartitionCursor cursor(std::move(row));
    for (JoinedTensor& tensor : groups[group]) cursor.assign(tensor.numel(), tensor);
    cursor.finish(2 * ranks() - 1);
  }
}

// Stage 3 splits each tensor among the ranks, and each rank concatenates its parts.
void ZeroPartitions::assign_by_tensor(ParameterGroups& groups) const {
  for (int64_t rank = 0; rank < ranks(); ++rank) {
    PartitionCursor cursor(flats_[rank]);
    for (auto& group : groups) {
      for (JoinedTensor& tensor : group) {
        const int64_t part = partition_numel(tensor.numel(), ranks());
        const int64_t wanted = std::clamp<int64_t>(tensor.numel() - rank * part, 0, part);
        JoinedTensor padding{.name = tensor.name};
        cursor.assign(wanted, tensor);
        cursor.assign(part - wanted, padding);
      }
    }
    cursor.finish(0);
  }
}

}  // namespace strain
