// This is strain's side of parts.py, which starts it as the ranks of one node and passes the cases as a JSON
// argument. Rank 0 prints a JSON object that gives the seconds of each repeat of each measurement.
#include <algorithm>
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <vector>

#include "bench/roof.h"
#include "runtime/communicator.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "tests/distributed/rank_main.h"
#include "trainer/kernels/cpu/shard.h"

namespace strain::bench {
namespace {

using Measurements = std::map<std::string, std::function<void()>>;

constexpr AdamStep kStep{.gradient_scale = 1,
                         .coupled_decay = 0,
                         .weight_kept = 1,
                         .beta1 = 0.9F,
                         .one_minus_beta1 = 0.1F,
                         .beta2 = 0.999F,
                         .one_minus_beta2 = 0.001F,
                         .epsilon = 1e-8F,
                         .step_size = 1e-4F,
                         .denominator_correction = 1};

class Bench {
 public:
  Bench(Job& job, int repeats) : repeats_(repeats), ranks_(connect(job, *host_)) {}

  void adam_pass(int64_t numel) {
    const AdamArrays arrays = shard(numel, filled<Bf16>(numel));
    measure({{fmt::format("adam {}", numel), [&] { cpu::adam(kStep, arrays); }},
             {fmt::format("roof {}", numel), [&] { move_like_adam(arrays); }}});
  }

  // As in zero/optimizer.cpp, a unit is gathered while the next is updated.
  void optimizer_phase(const std::vector<int64_t>& unit_numels) {
    std::vector<std::pair<Bf16*, AdamArrays>> units;
    for (const int64_t numel : unit_numels) {
      auto* whole = filled<Bf16>(numel);
      const int64_t shard_numel = numel / ranks_->size();
      units.emplace_back(whole, shard(shard_numel, whole + ranks_->rank() * shard_numel));
    }
    const auto phase = [&](bool gather) {
      double squared_norm = 0;
      for (const auto& [whole, mine] : units)
        squared_norm += cpu::squared_norm(mine.gradient, DType::kBf16, mine.numel);
      ranks_->all_reduce(&squared_norm, 1, DType::kFp64);
      wait();
      AdamStep step = kStep;
      step.gradient_scale = static_cast<float>(1 / std::max(1.0, std::sqrt(squared_norm)));
      for (const auto& [whole, mine] : units) {
        cpu::adam(step, mine);
        if (gather) ranks_->all_gather(whole, mine.numel, DType::kBf16);
      }
      wait();
    };
    measure({{"phase", [&] { phase(true); }}, {"phase without all-gather", [&] { phase(false); }}});
  }

  // Waits for each call before it issues the next. The values are zero, so that repeated sums stay finite.
  void collectives(int64_t numel, int calls) {
    auto* whole = filled<Bf16>(numel, 0);
    const int64_t shard_numel = numel / ranks_->size();
    Bf16* mine = whole + ranks_->rank() * shard_numel;
    const Measurements once{
        {"reduce-scatter", [&] { ranks_->reduce_scatter(whole, mine, shard_numel, DType::kBf16); }},
        {"all-gather", [&] { ranks_->all_gather(whole, shard_numel, DType::kBf16); }},
        {"all-reduce", [&] { ranks_->all_reduce(whole, numel, DType::kBf16); }}};
    Measurements measurements;
    for (const auto& [name, issue] : once) {
      measurements[fmt::format("{} {}", name, numel)] = [this, calls, issue = issue] {
        for (int call = 0; call < calls; ++call) {
          issue();
          wait();
        }
      };
    }
    measure(measurements);
  }

  void print() const {
    if (ranks_->rank() == 0) fmt::print("{}\n", nlohmann::json(seconds_).dump());
  }

 private:
  // Returns an array that stays valid until the end of the next measurement.
  template <class T>
  T* filled(int64_t numel, float value = 0.01F) {
    auto* array = reinterpret_cast<T*>(memory_.emplace_back(host_->allocate_pinned(numel * sizeof(T))).get());
    T element{};
    narrow(value, element);
    std::fill_n(array, numel, element);
    return array;
  }

  AdamArrays shard(int64_t numel, Bf16* out) {
    auto* state = filled<float>(3 * numel);
    return {numel,        state, state + numel, state + 2 * numel, filled<Bf16>(numel),
            DType::kBf16, out,   DType::kBf16};
  }

  void wait() { ranks_->stream().record().wait(); }

  // Runs the measurements in rotation, after one round of warm-up. All ranks start each one together, and the
  // slowest rank's time counts.
  void measure(const Measurements& measurements) {
    for (int repeat = -1; repeat < repeats_; ++repeat) {
      for (const auto& [name, work] : measurements) {
        slowest(0);
        const auto start = std::chrono::steady_clock::now();
        work();
        const double took =
            slowest(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
        if (repeat >= 0) seconds_[name].push_back(took);
      }
    }
    memory_.clear();
  }

  // Returns the largest value of any rank. It also serves as a barrier.
  double slowest(double mine) {
    std::vector<double> all(ranks_->size());
    all[ranks_->rank()] = mine;
    ranks_->all_gather(all.data(), 1, DType::kFp64);
    wait();
    return std::ranges::max(all);
  }

  int repeats_;
  std::unique_ptr<Device> host_ = open_host_device();
  std::vector<std::shared_ptr<std::byte>> memory_;
  std::unique_ptr<Communicator> ranks_;
  std::map<std::string, std::vector<double>> seconds_;
};

void run(Job& job, const nlohmann::json& cases) {
  Bench bench(job, cases.at("repeats"));
  for (const int64_t numel : cases.value("adam", std::vector<int64_t>())) bench.adam_pass(numel);
  if (cases.contains("units")) bench.optimizer_phase(cases.at("units"));
  for (const auto& [numel, calls] : cases.value("collectives", std::vector<std::pair<int64_t, int>>()))
    bench.collectives(numel, calls);
  bench.print();
}

}  // namespace
}  // namespace strain::bench

int main(int argc, char** argv) {
  return strain::test::rank_main({}, [&](strain::Job& job) {
    if (argc != 2) throw strain::Error("run this through ./dev bench parts.");
    strain::bench::run(job, nlohmann::json::parse(argv[1]));
  });
}
