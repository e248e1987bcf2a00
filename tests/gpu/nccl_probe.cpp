// A rank that calls NCCL directly, to test the stand-in's NCCL: nccl_probe SCENARIO. It throws if a value is
// wrong.
#include <nccl.h>

#include <map>
#include <thread>

#include "runtime/cuda/cuda_stream.h"
#include "runtime/error.h"
#include "runtime/float16.h"
#include "runtime/nccl/group.h"
#include "runtime/nccl/monitor.h"
#include "tests/distributed/rank_main.h"

namespace strain::test {
namespace {

void check(ncclResult_t status) {
  if (status != ncclSuccess) throw Error("{}", describe_nccl(status, "do it"));
}

template <class T>
T* on_gpu(const std::vector<T>& values) {
  void* start = nullptr;
  check_cuda(cudaMalloc(&start, values.size() * sizeof(T)), "allocate");
  check_cuda(cudaMemcpy(start, values.data(), values.size() * sizeof(T), cudaMemcpyDefault), "upload");
  return static_cast<T*>(start);
}

template <class T>
void expect(const char* what, const T* start, const std::vector<T>& expected) {
  std::vector<T> found(expected.size());
  check_cuda(cudaMemcpy(found.data(), start, found.size() * sizeof(T), cudaMemcpyDefault), "download");
  if (std::memcmp(found.data(), expected.data(), found.size() * sizeof(T)) != 0)
    throw Error("{} is wrong.", what);
}

// One of three ranks.
struct Rank {
  Job& job;
  int self = job.self().rank;
  ncclComm_t comm = join_group(job, std::vector<int>(3)).comm;

  void say(const std::string& line) const {
    for (const std::string& each : job.exchange(line)) {
      if (self == 0) fmt::print("{}\n", each);
    }
  }

  // Waits for NCCL to report an error, and checks that the stream stays blocked until the abort.
  std::string failure() const {
    cudaEvent_t event = nullptr;
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaEventRecord(event, nullptr);
    ncclResult_t status = ncclSuccess;
    while (status == ncclSuccess) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      check(ncclCommGetAsyncError(comm, &status));
    }
    if (cudaEventQuery(event) != cudaErrorNotReady) throw Error("a collective that failed has ended.");
    const std::string text = describe_nccl(status, "finish");
    check(ncclCommAbort(comm));
    check_cuda(cudaEventSynchronize(event), "wait");
    return text;
  }
};

// 256 + 1 rounds to 256 in bf16, so the sum of 256, 1 and 1 is 258 only if the ones are added first. That
// happens for the shard whose owner has the 256, because a ring reaches the owner last.
void round_as_a_ring(const Rank& rank) {
  const auto bf16 = [](float value) { return Bf16{static_cast<uint16_t>(same_bits<uint32_t>(value) >> 16)}; };
  Bf16* whole = on_gpu(std::vector(3, bf16(rank.self == 0 ? 256 : 1)));
  check(ncclReduceScatter(whole, whole + rank.self, 1, ncclBfloat16, ncclSum, rank.comm, nullptr));
  expect("the reduce-scatter", whole + rank.self, {bf16(rank.self == 0 ? 258 : 256)});
}

void exchange_with_all(const Rank& rank) {
  constexpr size_t kCount = 1 << 20;  // more than a socket holds
  const int *sent = on_gpu(std::vector(kCount, rank.self)), *first = on_gpu(std::vector{-rank.self});
  int* received = on_gpu(std::vector(3 * (1 + kCount), 9));
  std::vector<int> expected;
  check(ncclGroupStart());
  for (int peer = 0; peer < 3; ++peer) {
    check(ncclSend(first, 1, ncclInt32, peer, rank.comm, nullptr));
    check(ncclSend(sent, kCount, ncclInt32, peer, rank.comm, nullptr));
    check(ncclRecv(received + expected.size(), 1, ncclInt32, peer, rank.comm, nullptr));
    check(ncclRecv(received + expected.size() + 1, kCount, ncclInt32, peer, rank.comm, nullptr));
    expected.push_back(-peer);
    expected.insert(expected.end(), kCount, peer);
  }
  check(ncclGroupEnd());
  expect("the exchange", received, expected);
}

void values(const Rank& rank) {
  const double mine = 1 << (3 * rank.self);
  double* numbers = on_gpu(std::vector{mine, 2 * mine, 3 * mine, 4 * mine});
  check(ncclAllReduce(numbers, numbers, 4, ncclFloat64, ncclSum, rank.comm, nullptr));
  expect("the all-reduce", numbers, {73, 146, 219, 292});

  numbers = on_gpu(std::vector(3, mine));
  check(ncclAllGather(numbers + rank.self, numbers, 1, ncclFloat64, rank.comm, nullptr));
  expect("the all-gather", numbers, {1, 8, 64});

  numbers = on_gpu(std::vector(2, mine));
  check(ncclBcast(numbers, 2, ncclFloat64, 1, rank.comm, nullptr));
  expect("the broadcast", numbers, {8, 8});

  round_as_a_ring(rank);
  exchange_with_all(rank);
  check(ncclCommDestroy(rank.comm));
  rank.say("right");
}

// Rank 1 differs from the others in one argument.
void disagree(const Rank& rank, const std::string& how) {
  const auto differs = [&](const char* argument) { return rank.self == 1 && how == argument; };
  float* numbers = on_gpu(std::vector<float>(12));
  const size_t count = differs("count") ? 2 : 4;
  const ncclDataType_t type = differs("type") ? ncclFloat16 : ncclFloat32;
  check(differs("operation") ? ncclAllGather(numbers + 4, numbers, count, type, rank.comm, nullptr)
                             : ncclAllReduce(numbers, numbers, count, type, ncclSum, rank.comm, nullptr));
  rank.say(rank.failure());
}

// Rank 2 closes its connections, as its death would. The launcher would end the others after a real one.
void lose_a_peer(const Rank& rank) {
  float* numbers = on_gpu(std::vector<float>(4));
  check(rank.self == 2 ? ncclCommAbort(rank.comm)
                       : ncclAllReduce(numbers, numbers, 4, ncclFloat32, ncclSum, rank.comm, nullptr));
  rank.say(rank.self == 2 ? "gone" : rank.failure());
}

// Only rank 0 issues the collective.
void abort_alone(const Rank& rank) {
  float* numbers = on_gpu(std::vector<float>(4));
  if (rank.self == 0) {
    check(ncclAllReduce(numbers, numbers, 4, ncclFloat32, ncclSum, rank.comm, nullptr));
    std::jthread waiting([] { cudaStreamSynchronize(nullptr); });
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
    check(ncclCommAbort(rank.comm));
  }
  rank.say("free");
}

// The GPU's memory is filled after an all-gather, and before the first all-reduce.
void fill_memory(const Rank& rank) {
  float* numbers = on_gpu(std::vector<float>(3));
  const auto gather = [&] {
    return ncclAllGather(numbers + rank.self, numbers, 1, ncclFloat32, rank.comm, nullptr);
  };
  check(gather());
  size_t free_bytes = 0, total_bytes = 0;
  void* rest = nullptr;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), "measure");
  check_cuda(cudaMalloc(&rest, free_bytes), "allocate");
  check(gather());
  rank.say(
      describe_nccl(ncclAllReduce(numbers, numbers, 3, ncclFloat32, ncclSum, rank.comm, nullptr), "sum"));
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  using namespace strain::test;
  const std::map<std::string, std::function<void(const Rank&)>> scenarios{
      {"values", values},
      {"disagree", [&](const Rank& rank) { disagree(rank, argv[argc - 1]); }},
      {"lose-a-peer", lose_a_peer},
      {"abort-alone", abort_alone},
      {"fill-memory", fill_memory}};
  return rank_main({}, [&](strain::Job& job) { scenarios.at(argv[1])({job}); });
}
