#include "trainer/selftest/timings.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>

#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

// Returns the shortest time of a few runs, since other work on the node can only add time. The first run is
// also the warm-up.
double best_seconds(Stream& stream, const std::function<void()>& work) {
  constexpr int kRuns = 5;
  double best = INFINITY;
  for (int run = 0; run < kRuns; ++run) {
    const auto start = std::chrono::steady_clock::now();
    work();
    stream.record().wait();
    best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}

class Stopwatch {
 public:
  Stopwatch(Job& job, Device& device)
      : job_(job),
        device_(device),
        bytes_(device.is_gpu() ? 64 << 20 : 8 << 20),
        buffers_(at::zeros({2, bytes_}, at::TensorOptions(torch_device(device)).dtype(at::kByte))),
        names_(job.exchange(fmt::format("rank {} on {}{}", job.self().rank, job.self().host,
                                        device.is_gpu() ? " (" + device.description() + ")" : ""))) {
    device.compute().record().wait();
  }

  // Devices differ in speed a thousandfold. So all ranks use the size at which the median rank's GEMM takes
  // much longer than its launch.
  SpeedVerdict products() {
    int64_t size = 256;
    while (size < 8192 && product_seconds(size) < 2e-3) size *= 2;
    std::vector<double> sizes = job_.gather(static_cast<double>(size));
    std::ranges::sort(sizes);
    const double common = sizes[sizes.size() / 2];
    return judge_ranks(2 * std::pow(common, 3) / product_seconds(std::llround(common)) / 1e9, "GFLOP/s");
  }

  SpeedVerdict copies_in_memory() { return copies(buffer(0), buffer(1)); }

  SpeedVerdict copies_from_host() {
    const auto pinned = device_.allocate_pinned(bytes_);
    std::fill_n(pinned.get(), bytes_, std::byte{});
    return copies(buffer(0), pinned.get());
  }

  // Each link carries the bytes in both directions at once.
  SpeedVerdict links(Communicator& ranks, const std::vector<Pairing>& rounds) {
    std::vector<Rate> rates;
    for (const Pairing& peers : rounds) {
      std::vector<Communicator::Message> sends, receives;
      if (const int peer = peers[ranks.rank()]; peer != kNoPeer) {
        sends.push_back({peer, buffer(0), bytes_});
        receives.push_back({peer, buffer(1), bytes_});
      }
      const std::vector<double> seconds =
          job_.gather(best_seconds(ranks.stream(), [&] { ranks.exchange(sends, receives); }));
      for (int rank = 0; rank < ranks.size(); ++rank) {
        if (const int peer = peers[rank]; peer > rank)
          rates.push_back({gigabytes() / std::max(seconds[rank], seconds[peer]), rank, peer});
      }
    }
    return judge_speed(rates, "GB/s", names_);
  }

 private:
  void* buffer(int64_t index) const { return buffers_[index].data_ptr(); }
  double gigabytes() const { return static_cast<double>(bytes_) / 1e9; }

  double product_seconds(int64_t size) {
    const at::ScalarType type = device_.is_gpu() ? at::kHalf : at::kFloat;
    const at::Tensor matrix = at::ones({size, size}, buffers_.options().dtype(type));
    return best_seconds(device_.compute(), [&] { matrix.mm(matrix); });
  }

  SpeedVerdict copies(void* to, const void* from) {
    Stream& stream = device_.compute();
    return judge_ranks(gigabytes() / best_seconds(stream, [&] { stream.copy(to, from, bytes_); }), "GB/s");
  }

  SpeedVerdict judge_ranks(double mine, const std::string& unit) {
    std::vector<Rate> rates;
    for (const double value : job_.gather(mine)) rates.push_back({value, static_cast<int>(rates.size())});
    return judge_speed(rates, unit, names_);
  }

  Job& job_;
  Device& device_;
  int64_t bytes_;
  at::Tensor buffers_;
  std::vector<std::string> names_;
};

}  // namespace

std::vector<Timing> compare_speeds(Job& job, Device& device, Communicator& ranks) {
  Stopwatch stopwatch(job, device);
  std::vector<Timing> timings{{"matrix product", stopwatch.products()},
                              {"copy in memory", stopwatch.copies_in_memory()}};
  if (device.is_gpu()) timings.push_back({"copy from the host", stopwatch.copies_from_host()});
  if (const auto rounds = pairings_within_nodes(ranks.nodes()); !rounds.empty())
    timings.push_back({"links within nodes", stopwatch.links(ranks, rounds)});
  if (const auto rounds = pairings_between_nodes(ranks.nodes()); !rounds.empty())
    timings.push_back({"links between nodes", stopwatch.links(ranks, rounds)});
  return timings;
}

}  // namespace strain::selftest
