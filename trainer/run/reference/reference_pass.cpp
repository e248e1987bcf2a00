#include "trainer/run/reference/reference_pass.h"

#include <ATen/ops/cat.h>

#include <algorithm>
#include <cmath>

#include "runtime/error.h"
#include "trainer/models/batch.h"

namespace strain {
namespace {

// The host waits for the device, and the ranks for each other, only after this many batches.
constexpr size_t kRoundsPerExchange = 8;

// These are the numbers that the ranks exchange for one example. A double holds half a key exactly.
enum SharedNumber : size_t { kIsUsed, kKeyHigh, kKeyLow, kChosenValue, kRejectedValue, kSharedNumbers };

}  // namespace

void ReferencePass::add(const Dataset& data, Batches batches, bool counts) {
  const auto is_known = [&](int64_t record) {
    return reference_.has(Reference::key_of(data.example(record, 0)));
  };
  const int64_t my_first = job_.make_together([&] {
    const auto is_done = [&](const std::vector<int64_t>& batch) {
      return std::ranges::all_of(batch, is_known);
    };
    return std::ranges::find_if_not(batches, is_done) - batches.begin();
  });
  int64_t my_examples = 0;
  for (size_t i = std::ranges::min(job_.gather(my_first)); i < batches.size(); ++i) {
    my_examples += std::ssize(batches[i]);
    batch_size_ = std::max(batch_size_, batches[i].size());
    rounds_.push_back({&data, std::move(batches[i])});
  }
  for (const int64_t examples : job_.gather(counts ? my_examples : 0)) examples_left_ += examples;
  batch_size_ = std::ranges::max(job_.gather(batch_size_));
}

void ReferencePass::advance(Inference& inference, const Loss& loss) {
  std::vector<uint64_t> keys;
  std::vector<at::Tensor> results;
  for (const size_t end = std::min(next_round_ + kRoundsPerExchange, rounds_.size()); next_round_ < end;) {
    const auto& [data, records] = rounds_[next_round_++];
    if (records.empty()) {
      inference.run(nullptr);
      continue;
    }
    const Batch batch = make_batch(inference.model(), *data, records,
                                   {.device = inference.device(), .group = inference.group(), .loss = loss});
    results.push_back(inference.run(&batch));
    std::ranges::transform(batch.examples, std::back_inserter(keys), Reference::key_of);
  }
  const at::Tensor values = results.empty() ? at::Tensor() : at::cat(results).cpu();
  std::vector<double> mine;
  for (size_t i = 0; i < keys.size(); ++i) {
    const double* pair = values.const_data_ptr<double>() + 2 * i;
    mine.insert(mine.end(), {1, static_cast<double>(keys[i] >> 32), static_cast<double>(keys[i] & UINT32_MAX),
                             pair[0], pair[1]});
  }
  share(inference, mine);
}

// Each rank fills its own part of an array of zeros, so that the sum over the ranks gathers the parts.
void ReferencePass::share(Inference& inference, std::span<const double> mine) {
  const size_t part = kRoundsPerExchange * batch_size_ * kSharedNumbers;
  std::vector<double> all(part * inference.ranks());
  std::ranges::copy(mine, &all[part * inference.rank()]);
  all = inference.sum(all);
  if (!std::ranges::all_of(all, [](double number) { return std::isfinite(number); })) {
    job_.together([] {
      throw Error(
          "the reference model's log-probabilities are not finite. Use --bf16 if this was --fp16, or start "
          "from "
          "another model.");
    });
  }
  for (size_t first = 0; first < all.size(); first += kSharedNumbers) {
    const double* numbers = &all[first];
    if (numbers[kIsUsed] == 0) continue;
    reference_.add(static_cast<uint64_t>(numbers[kKeyHigh]) << 32 | static_cast<uint64_t>(numbers[kKeyLow]),
                   {numbers[kChosenValue], numbers[kRejectedValue]});
    --examples_left_;
  }
}

}  // namespace strain
