#include "spank/usage/samplers.h"

#include <fcntl.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <ctime>

#include "spank/ending/processes.h"

namespace strain::spank::usage {
namespace {

// The pause between samples starts short, so that short steps are measured too, and doubles.
constexpr double kFirstPauseSeconds = 0.1, kUsualPauseSeconds = 1, kLongestPauseSeconds = 5;
// For a rank with very many threads, it grows further, to keep sampling within this share of one CPU.
constexpr double kLargestCpuShare = 0.005;
constexpr std::chrono::seconds kFinishTimeout(1);

double own_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Returns false if the time passed without a post.
bool await_post(sem_t& semaphore, double seconds) {
  const auto until =
      std::chrono::system_clock::now().time_since_epoch() + std::chrono::duration<double>(seconds);
  const int64_t nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(until).count();
  const timespec deadline{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
  return sem_timedwait(&semaphore, &deadline) == 0;
}

// The process's memory may be a copy of slurmstepd's, which the user must not be able to read. It leaves the
// tasks' process group because proctrack/pgid waits for that group to empty.
void become_sampler() {
  prctl(PR_SET_NAME, "strain-usage");
  prctl(PR_SET_DUMPABLE, 0);
  setsid();
  close_descriptors_except(-1);
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) open("/dev/null", O_RDWR);
}

}  // namespace

// One sampler writes, and the monitor reads. There are two buffers, so that the latest text stays whole even
// if the sampler is killed while it writes the next.
struct Samplers::Slot {
  void write(const Words& lines) {
    auto& buffer = buffers.at((version + 1) % 2);
    buffer.at(join(lines, "\n").copy(buffer.data(), buffer.size() - 1)) = '\0';
    ++version;
  }

  Words read() const {
    while (true) {
      const unsigned seen = version;
      const auto& buffer = buffers.at(seen % 2);
      const std::string text(buffer.data(), strnlen(buffer.data(), buffer.size()));
      std::atomic_thread_fence(std::memory_order_acquire);
      if (version == seen) return split(text, "\n");
    }
  }

  sem_t finish_request;
  std::atomic<bool> running;
  std::atomic<unsigned> version;
  std::array<std::array<char, 32768>, 2> buffers;
};

// A new mapping is filled with zeros, and its pages cost nothing until they are written.
Samplers::Samplers(int tasks, uint64_t memory_mebibytes) {
  if (memory_mebibytes > 0) memory_limit_bytes_ = static_cast<double>(memory_mebibytes) * kMebibyte;
  void* memory =
      mmap(nullptr, tasks * sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED)
    throw Refusal(std::string("cannot map memory for --deepspeed-report: ") + std::strerror(errno));
  slots_ = {static_cast<Slot*>(memory), static_cast<size_t>(tasks)};
  for (Slot& slot : slots_) sem_init(&slot.finish_request, /*pshared=*/1, 0);
}

Samplers::~Samplers() { munmap(slots_.data(), slots_.size_bytes()); }

void Samplers::start(int index, const Node& node, const Environment& slurm) {
  Slot& slot = slots_[index];
  const MeasuredTask task{getpid(), Clock::now(), slurm, memory_limit_bytes_,
                          gpus_to_measure(node.machine, node.gpus, slurm)};
  // The sampler keeps every signal blocked, so that it outlives the SIGTERM of a step that is ending.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, &before);
  // It forks twice, because a program that waits for all its children would wait for the sampler forever.
  const pid_t middle = fork();
  if (middle == 0) {
    slot.running = true;
    const pid_t parent = getpid(), sampler = fork();
    if (sampler == 0) {
      // While it still descends from the task, it would count itself as part of the rank.
      while (getppid() == parent) usleep(1000);
      run_sampler(slot, task);
    }
    if (sampler < 0) slot.running = false;
    _exit(0);
  }
  if (middle > 0) waitpid(middle, nullptr, 0);
  sigprocmask(SIG_SETMASK, &before, nullptr);
}

void Samplers::run_sampler(Slot& slot, const MeasuredTask& task) {
  int status = 0;
  try {
    become_sampler();
    RankMeter meter(task);
    slot.write(meter.lines());
    meter.start_gpus();
    for (double pause = kFirstPauseSeconds; !meter.ended();) {
      const bool last = await_post(slot.finish_request, pause);
      const double cpu_seconds = own_cpu_seconds();
      meter.sample(last);
      slot.write(meter.lines());
      const double affordable = (own_cpu_seconds() - cpu_seconds) / kLargestCpuShare;
      pause = std::clamp(affordable, std::min(2 * pause, kUsualPauseSeconds), kLongestPauseSeconds);
    }
    slot.running = false;  // The monitor need not wait while NVML shuts down.
  } catch (const std::exception&) {
    status = 1;  // The report says that this rank's figures are missing, or end early.
  }
  slot.running = false;
  _exit(status);
}

Words Samplers::lines_to_send(bool last) {
  const Clock::time_point now = Clock::now();
  if (last) {
    for (Slot& slot : slots_) sem_post(&slot.finish_request);
    const auto runs = [](const Slot& slot) { return slot.running.load(); };
    while (std::ranges::any_of(slots_, runs) && Clock::now() < now + kFinishTimeout) usleep(1000);
  } else if (now < send_due_) {
    return {};
  }
  send_due_ = now + update_period(now - created_);
  Words lines;
  for (const Slot& slot : slots_) std::ranges::move(slot.read(), std::back_inserter(lines));
  return lines;
}

}  // namespace strain::spank::usage
