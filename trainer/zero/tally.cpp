#include "trainer/zero/tally.h"

#include <algorithm>
#include <numeric>

namespace strain {
namespace {

constexpr int64_t kVoteCount = std::tuple_size_v<Votes>;

}  // namespace

Tally::Tally(Device& device, Communicator& communicator, int64_t unit_count)
    : compute_(device.compute()),
      communicator_(communicator),
      on_device_(device, Memory::kDevice, 1 + unit_count + kVoteCount, DType::kFp64),
      on_host_(device, Memory::kPinned, 1 + unit_count + kVoteCount, DType::kFp64) {
  clear();
}

void Tally::add_loss(const at::Tensor& loss) {
  lease(compute_, {&on_device_}, [&] { on_device_.tensor().select(0, 0).add_(loss.detach()); });
}

Tally::Totals Tally::collect(Slot& squared_norms, const Votes& votes) {
  const int64_t count = on_device_.tensor().numel(), first_vote = count - kVoteCount;
  auto* values = static_cast<double*>(on_host_.address());
  std::ranges::copy(votes, values + first_vote);  // the last collect() has waited for the slot
  Stream& stream = communicator_.stream();
  lease(stream, {&on_device_, &on_host_, &squared_norms}, [&] {
    stream.copy(on_device_.address(1), squared_norms.address(), squared_norms.bytes());
    stream.copy(on_device_.address(first_vote), values + first_vote, sizeof votes);
    communicator_.all_reduce(on_device_.address(), count, DType::kFp64);
    stream.copy(on_host_.address(), on_device_.address(), on_host_.bytes());
  });
  on_host_.last_use().wait();
  clear();
  Totals totals{values[0], std::accumulate(values + 1, values + first_vote, 0.0)};
  std::copy_n(values + first_vote, kVoteCount, totals.votes.begin());
  return totals;
}

void Tally::clear() {
  lease(compute_, {&on_device_}, [&] { on_device_.tensor().zero_(); });
}

}  // namespace strain
