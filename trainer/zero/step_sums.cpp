#include "trainer/zero/step_sums.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace strain {
namespace {

constexpr int64_t kVoteCount = std::tuple_size_v<StepVotes>;

}  // namespace

StepSums::StepSums(Device& device, Communicator& communicator, int64_t unit_count,
                   std::vector<std::string> names)
    : compute_(device.compute()),
      communicator_(communicator),
      names_(std::move(names)),
      on_device_(device, Memory::kDevice, 1 + std::ssize(names_) + unit_count + kVoteCount, DType::kFp64),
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

StepSums::Totals StepSums::collect(Slot& squared_norms, const StepVotes& votes) {
  const int64_t count = on_device_.tensor().numel();
  const int64_t first_norm = 1 + std::ssize(names_), first_vote = count - kVoteCount;
  auto* values = static_cast<double*>(on_host_.address());
  // This needs no lease, because the previous call waited until the slot was idle.
  std::ranges::copy(votes, values + first_vote);
  Stream& stream = communicator_.stream();
  lease(stream, {&on_device_, &on_host_, &squared_norms}, [&] {
    stream.copy(on_device_.address(first_norm), squared_norms.address(), squared_norms.bytes());
    stream.copy(on_device_.address(first_vote), values + first_vote, sizeof votes);
    communicator_.all_reduce(on_device_.address(), count, DType::kFp64);
    stream.copy(on_host_.address(), on_device_.address(), on_host_.bytes());
  });
  on_host_.last_use().wait();
  clear();
  Totals totals{values[0], std::accumulate(values + first_norm, values + first_vote, 0.0)};
  std::copy_n(values + first_vote, kVoteCount, totals.votes.begin());
  for (const std::string& name : names_) totals.named[name] = values[index_of(name)];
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
