#include <future>
#include <numeric>
#include <thread>

#include "runtime/cuda/architectures.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/host/host_stream.h"
#include "runtime/host_warnings.h"
#include "runtime/job.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace strain::test {

TEST_CASE("a worker stream keeps its order, and finishes its work before it ends") {
  std::vector<int> done;
  {
    const auto stream = make_worker_stream();
    for (int i = 0; i < 1000; ++i) stream->run([&done, i] { done.push_back(i); });
  }
  std::vector<int> expected(1000);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(done == expected);
}

TEST_CASE("an idle worker stream polls on its own thread, until it is told to stop") {
  std::promise<void> polled_twice;
  int polls = 0;
  std::thread::id worker;
  std::thread::id poller;
  const auto stream = make_worker_stream();
  stream->run([&] { worker = std::this_thread::get_id(); });
  stream->poll_while_idle([&] {
    poller = std::this_thread::get_id();
    if (++polls == 2) polled_twice.set_value();
  });
  polled_twice.get_future().wait();

  stream->poll_while_idle({});
  stream->record().wait();
  CHECK(poller == worker);
  const int at_the_stop = polls;
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  CHECK(polls == at_the_stop);
}

TEST_CASE("waiting for an event blocks the stream and not the caller") {
  std::promise<void> gate;
  int source = 0;
  int target = 0;
  const auto first = make_worker_stream();
  const auto second = make_worker_stream();
  const Event before = first->record();
  first->run([&] {
    gate.get_future().wait();
    source = 7;
  });
  second->wait(first->record());
  second->copy(&target, &source, sizeof source);
  const Event copied = second->record();
  CHECK(before.passed());
  CHECK_FALSE(copied.passed());
  gate.set_value();
  copied.wait();
  CHECK(copied.passed());
  CHECK(target == 7);
}

TEST_CASE("after a failure a stream drops its work, and its events throw even after it is destroyed") {
  bool ran = false;
  Event before;
  Event after;
  {
    const auto first = make_worker_stream();
    const auto second = make_worker_stream();
    first->run([] {});
    before = first->record();
    first->run([] { throw Error("broken"); });
    first->run([&] { ran = true; });
    second->wait(first->record());
    second->run([&] { ran = true; });
    after = second->record();
  }
  CHECK_NOTHROW(before.wait());
  CHECK(after.passed());
  CHECK_THROWS_WITH(after.wait(), "broken");
  CHECK_THROWS_WITH(open_host_device()->compute().wait(after), "broken");
  CHECK_FALSE(ran);
}

TEST_CASE("the host computes on the calling thread") {
  const auto host = open_host_device();
  std::thread::id worker;
  dynamic_cast<HostStream&>(host->compute()).run([&] { worker = std::this_thread::get_id(); });
  CHECK((worker == std::this_thread::get_id()));
  CHECK(host->compute().record().passed());
}

TEST_CASE("pinned memory is page-aligned, and too much of it is a readable error") {
  const auto host = open_host_device();
  CHECK(reinterpret_cast<uintptr_t>(host->allocate_pinned(3).get()) % 4096 == 0);
  CHECK_THROWS_WITH(host->allocate_pinned(int64_t{1} << 60), has("MiB of host memory"));
}

TEST_CASE("a GPU that was named and does not exist is an error, unless the CPU was asked for") {
  const char* variable = GENERATE("STRAIN_GPU", "CUDA_VISIBLE_DEVICES");
  setenv(variable, "GPU-of-no-such-name", 1);
  CHECK_THROWS_WITH(open_device({}), has("was given GPUs") && has("--use_cpu"));
  CHECK(open_device({.use_cpu = true})->description() == "cpu");
  unsetenv(variable);
}

TEST_CASE("machine code runs on its own generation of GPUs, and PTX on all later ones") {
  const std::string libtorch = "75-real 80-real 100-real 120-virtual";
  for (const int capability : {75, 89, 103, 130})
    CHECK_NOTHROW(require_code_for("GPU", capability, libtorch, "75"));
  CHECK_NOTHROW(require_code_for("GPU", 90, "", "native"));
  CHECK_THROWS_WITH(require_code_for("V100", 70, libtorch, "70"),
                    has("LibTorch has no code for the V100 (sm_70)") && has("CUDA 12.6"));
  CHECK_THROWS_WITH(require_code_for("H100", 90, libtorch, "90"), has("a later CUDA"));
  for (const char* ours : {"86", "75-real 90-virtual"}) {
    CHECK_THROWS_WITH(require_code_for("A100", 80, libtorch, ours), has("-DCMAKE_CUDA_ARCHITECTURES=80"));
  }
}

TEST_CASE("an RDMA adapter that NCCL would not use and a missing /dev/shm each get a warning") {
  const ScratchDir root;
  const auto warnings = [&](bool across_nodes = true) {
    const std::vector<std::string> all = local_warnings(root.path(), across_nodes);
    return std::accumulate(all.begin(), all.end(), std::string());
  };
  CHECK_THAT(warnings(), has("/dev/shm holds 0 MiB") && !has("sockets"));
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  CHECK_THAT(warnings(), has("NCCL would use sockets") && has("no port is active"));
  CHECK_THAT(warnings(false), !has("sockets") && !has("memlock"));
  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
  CHECK_THAT(warnings(), has("cannot open /dev/infiniband/uverbs"));
  root.write("dev/infiniband/uverbs0", "");
  CHECK_THAT(warnings(), !has("cannot open"));
  setenv("NCCL_IB_DISABLE", "1", 1);
  CHECK_THAT(warnings(), has("NCCL_IB_DISABLE is set"));
  unsetenv("NCCL_IB_DISABLE");
}

TEST_CASE("hiding the GPUs chooses the host") {
  setenv("CUDA_VISIBLE_DEVICES", GENERATE("", "-1"), 1);
  CHECK_FALSE(open_device({})->is_gpu());
}

}  // namespace strain::test
