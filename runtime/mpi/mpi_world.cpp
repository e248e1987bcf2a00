#include "runtime/mpi/mpi_world.h"

#include <dlfcn.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "runtime/error.h"
#include "runtime/watchdog/watchdog.h"

namespace strain {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Operation kStart{"MPI initialization",
                           "Check the network between the nodes, and Open MPI's settings.", true};
constexpr Operation kFinish{"MPI shutdown", "Check the network between the nodes.", true};

// A probe that finds a message may return without moving any data. No message ever has this tag.
constexpr int kUnusedTag = 1;

thread_local bool starting_mpi = false;

bool has_fabric() {
  return std::ranges::any_of(std::array{"/sys/class/infiniband", "/sys/class/cxi"}, [](const char* devices) {
    std::error_code absent;
    return !std::filesystem::is_empty(devices, absent) && !absent;
  });
}

}  // namespace

// If PMIx_Initialized() is true, Open MPI 5 skips PMIx_Init and so never learns its rank. Calls of PMIx_Init
// are counted and may nest, so this function replaces PMIx's own and returns false while MPI starts.
extern "C" int PMIx_Initialized() {  // NOLINT(readability-identifier-naming)
  static const auto real = reinterpret_cast<int (*)()>(dlsym(RTLD_NEXT, "PMIx_Initialized"));
  return starting_mpi || real == nullptr ? 0 : real();
}

MpiWorld::MpiWorld(Job& job) : self_(job.self()), watchdog_(job.watchdog()) {
  job.together([&] {
    if (self_.reused_task) {
      throw Error(
          "MPI can start only once in a task, and an earlier program has used this one. Give each command an "
          "srun of its own.");
    }
    if (self_.over_tcp) {
      throw Error(
          "several ranks on CPUs need PMIx for MPI, and srun started these tasks without it. Add --mpi=pmix "
          "to srun's "
          "options; `srun --mpi=list` shows whether this Slurm has PMIx.");
    }
  });
  // The two variables below are only defaults, and do not overwrite the user's. With more ranks than cores,
  // Open MPI would otherwise yield at every empty poll, and lose a whole time slice to the compute threads.
  setenv("OMPI_MCA_mpi_yield_when_idle", "0", 0);
  // Probing for fabrics takes 0.2 s, even where there are none.
  if (!job.any_of(has_fabric())) setenv("OMPI_MCA_pml", "ob1", 0);
}

OperationCounter& MpiWorld::counter() const { return watchdog_.counter(kCollectives); }

void MpiWorld::check(int status, const char* action) const {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> cause{};
  int length = 0;
  MPI_Error_string(status, cause.data(), &length);
  watchdog_.fail(FailureKind::kSecondary,
                 watchdog_.with_rank_and_host(fmt::format("MPI could not {}: {}.", action, cause.data())));
}

void MpiWorld::start() {
  const ScopedWait waiting(counter(), kStart);
  int provided = 0;
  starting_mpi = true;
  const int started = MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  starting_mpi = false;
  if (started != MPI_SUCCESS) throw Error("MPI could not start.");
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank != self_.rank || size != self_.size) {
    throw Error(
        "this is rank {} of {} according to MPI, but rank {} of {} according to PMIx. Build strain with an "
        "MPI that uses PMIx.",
        rank, size, self_.rank, self_.size);
  }
  // By default the kernel adds up to 50 us to each of this thread's short sleeps.
  prctl(PR_SET_TIMERSLACK, 1000UL);
}

void MpiWorld::finish() {
  const ScopedWait waiting(counter(), kFinish);
  MPI_Finalize();
}

void MpiWorld::send(std::span<const std::byte> bytes, int peer, Transfers& transfers) {
  if (bytes.empty()) return;
  check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &transfers.emplace_back()),
        "send");
}

void MpiWorld::receive(std::span<std::byte> bytes, int peer, Transfers& transfers) {
  if (bytes.empty()) return;
  check(MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, MPI_COMM_WORLD,
                  &transfers.emplace_back()),
        "receive");
}

// The probe's status is not checked, because the next transfer would report the same error.
void MpiWorld::make_progress() {
  int found = 0;
  MPI_Iprobe(MPI_ANY_SOURCE, kUnusedTag, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

// MPI's own waits spin, and this thread shares its cores with compute. So it spins only for as long as an
// active peer takes to answer. Then it sleeps for a fraction of the time that it has waited so far, which
// bounds both the added delay and the number of wake-ups.
void MpiWorld::wait(Transfers& transfers) {
  constexpr Clock::duration kSpin = 50us;
  constexpr Clock::duration kLongestSleep = 1000us;
  for (MPI_Request& request : transfers) {
    for (const auto start = Clock::now();;) {
      if (abandoned_) throw Error("a collective was abandoned.");
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "finish a transfer");
      if (done != 0) break;
      const auto waited = Clock::now() - start;
      if (waited > kSpin) std::this_thread::sleep_for(std::min(waited / 4, kLongestSleep));
    }
  }
  transfers.clear();
  counter().note_progress();
}

}  // namespace strain
