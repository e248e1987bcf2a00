#include "trainer/zero/step_sums.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace strain {
namespace {

constexpr int64_t kVoteCount = std::tuple_size_v<StepVotes>;

// Each rank has two numbers of its own, to which the others add zeros.
int64_t work_numel(const Communicator& communicator) {
  return communicator.size() > 1 ? int64_t{2} * communicator.size() : 0;
}

}  // namespace

StepSums::StepSums(Device& device, Communicator& communicator, int64_t unit_count,
                   std::vector<std::string> names)
    : compute_(device.compute()),
      communicator_(communicator),
      names_(std::move(names)),
      on_device_(device, Memory::kDevice,
                 1 + std::ssize(names_) + unit_count + work_numel(communicator) + kVoteCount, DType::kFp64),
      on_host_(device, Memory::kPinned, on_device_.tensor().numel(), DType::kFp64) {
  clear();
}

void StepSums::add(const StepTerms& terms, int sharing_ranks) {
  if (terms.losses.empty() && terms.sums.empty()) return;
  lease(compute_, {&on_device_}, [&] {
    for (const ops::LossTerm& term : terms.losses) on_device_.tensor().select(0, 0).add_(term.detached());
    for (const auto& [name, value] : terms.sums)
      on_device_.tensor().select(0, index_of(name)).add_(value, 1.0 / sharing_ranks);
  });
}

StepSums::Totals StepSums::collect(Slot& squared_norms, const StepVotes& votes, const RankWork& mine) {
  const int64_t count = on_device_.tensor().numel();
  const int64_t first_norm = 1 + std::ssize(names_), first_vote = count - kVoteCount;
  const int64_t first_work = first_vote - work_numel(communicator_);
  auto* values = static_cast<double*>(on_host_.address());
  // This needs no lease, because the previous call waited until the slot was idle.
  std::fill(values + first_work, values + first_vote, 0);
  if (first_work < first_vote)
    std::ranges::copy(std::array{mine.flops, mine.seconds},
                      values + first_work + int64_t{2} * communicator_.rank());
  std::ranges::copy(votes, values + first_vote);
  Stream& stream = communicator_.stream();
  lease(stream, {&on_device_, &on_host_, &squared_norms}, [&] {
    stream.copy(on_device_.address(first_norm), squared_norms.address(), squared_norms.bytes());
    stream.copy(on_device_.address(first_work), values + first_work,
                (count - first_work) * element_bytes(DType::kFp64));
    communicator_.all_reduce(on_device_.address(), count, DType::kFp64);
    stream.copy(on_host_.address(), on_device_.address(), on_host_.bytes());
  });
  on_host_.last_use().wait();
  clear();
  Totals totals{values[0], std::accumulate(values + first_norm, values + first_work, 0.0)};
  std::copy_n(values + first_vote, kVoteCount, totals.votes.begin());
  for (const std::string& name : names_) totals.named[name] = values[index_of(name)];
  for (int64_t at = first_work; at < first_vote; at += 2) totals.work.push_back({values[at], values[at + 1]});
  return totals;
}

int64_t StepSums::index_of(const std::string& name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) {
    throw std::logic_error("the sum \"" + name +
                           "\" is not declared; add it to Model::sum_names, or give it to the Engine");
  }
  return 1 + (found - names_.begin());
}

void StepSums::clear() {
  lease(compute_, {&on_device_}, [&] { on_device_.tensor().zero_(); });
}

}  // namespace strain
