#include "tests/gpu/stand_in/computing/scheduler.h"

#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <random>
#include <thread>
#include <utility>

#include "tests/gpu/stand_in/device.h"
#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

// A host that has issued nothing for this long may be polling, or waiting for a rank that needs our part of
// a collective.
constexpr std::chrono::milliseconds kQuietTime{250};

// Marks a point in a stream. It has passed once the stream has finished `count` pieces of work.
struct Place {
  cudaStream_t stream = nullptr;
  size_t count = 0;
};

struct Piece {
  Work work;
  bool beside = false;
  Place after;
};

struct Stream {
  std::deque<Piece> waiting;
  size_t issued = 0, finished = 0;
  bool running = false;
  uint64_t priority = 0;
};

void run_or_give_up(const Work& work) {
  try {
    if (work) work();
  } catch (const std::exception& failure) {
    give_up(failure.what());
  }
}

class Scheduler {
 public:
  Scheduler() {
    // A real GPU handles none of the process's signals.
    sigset_t all, before;
    sigfillset(&all);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { serve(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void add(cudaStream_t handle, Piece piece) {
    const std::scoped_lock lock(mutex_);
    Stream& stream = streams_[handle];
    stream.waiting.push_back(std::move(piece));
    ++stream.issued;
    last_issue_ = std::chrono::steady_clock::now();
  }

  void record(const void* event, cudaStream_t stream) {
    const std::scoped_lock lock(mutex_);
    events_[event] = {stream, streams_[stream].issued};
  }

  Place place_of(const void* event) {
    const std::scoped_lock lock(mutex_);
    return events_[event];
  }

  bool has_passed(const void* event) {
    const std::scoped_lock lock(mutex_);
    return passed(events_[event]);
  }

  void synchronize(const void* event) {
    std::unique_lock lock(mutex_);
    const auto place = awaited_.insert(awaited_.end(), events_[event]);
    wanted_.notify_one();
    reached_.wait(lock, [&] { return passed(*place); });
    awaited_.erase(place);
  }

  // From here on, work runs only when a thread waits for it.
  void stop_running_unasked() {
    std::unique_lock lock(mutex_);
    exiting_ = true;
    // ATen's operators are on the default stream.
    reached_.wait(lock, [&] { return !streams_[nullptr].running; });
  }

 private:
  bool passed(Place place) { return streams_[place.stream].finished >= place.count; }

  bool can_run(Stream& stream) {
    return !stream.running && !stream.waiting.empty() && passed(stream.waiting.front().after);
  }

  // Returns the stream that must run next for `place` to pass, or null if none can run now.
  Stream* holding_up(Place place) {
    if (passed(place)) return nullptr;
    Stream& stream = streams_[place.stream];
    if (stream.running) return nullptr;
    return can_run(stream) ? &stream : holding_up(stream.waiting.front().after);
  }

  Stream* highest_priority() {
    Stream* next = nullptr;
    for (auto& [handle, stream] : streams_) {
      if (can_run(stream) && (next == nullptr || stream.priority > next->priority)) next = &stream;
    }
    return next;
  }

  Stream* next_stream() {
    for (const Place place : awaited_) {
      if (Stream* needed = holding_up(place)) return lazy_ ? needed : highest_priority();
    }
    const bool quiet = !exiting_ && std::chrono::steady_clock::now() - last_issue_ >= kQuietTime;
    return quiet ? highest_priority() : nullptr;
  }

  // Draws new random priorities and a new policy. Returns for how many pieces of work they apply, which is as
  // likely to be a few as to be thousands.
  uint64_t draw() {
    for (auto& [handle, stream] : streams_) stream.priority = chance();
    lazy_ = chance() % 2 == 0;
    return uint64_t{4} << (chance() % 10);
  }

  void finish(Stream& stream) {
    stream.running = false;
    ++stream.finished;
    if (exiting_ || std::ranges::any_of(awaited_, [&](Place place) { return passed(place); }))
      reached_.notify_all();
  }

  void run_beside(Stream& stream, Work work) {
    std::thread([this, &stream, work = std::move(work)] {
      run_or_give_up(work);
      const std::scoped_lock lock(mutex_);
      finish(stream);
      wanted_.notify_one();
    }).detach();
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (uint64_t until_draw = 0;;) {
      Stream* stream = next_stream();
      if (stream == nullptr) {
        wanted_.wait_for(lock, kQuietTime);
        continue;
      }
      if (until_draw-- == 0) {
        until_draw = draw();
        continue;
      }
      Piece piece = std::move(stream->waiting.front());
      stream->waiting.pop_front();
      stream->running = true;
      if (piece.beside) {
        run_beside(*stream, std::move(piece.work));
        continue;
      }
      lock.unlock();
      run_or_give_up(std::exchange(piece.work, nullptr));
      lock.lock();
      finish(*stream);
    }
  }

  std::mutex mutex_;
  std::condition_variable wanted_, reached_;
  std::map<cudaStream_t, Stream> streams_;
  std::map<const void*, Place> events_;
  std::list<Place> awaited_;
  std::chrono::steady_clock::time_point last_issue_;
  bool lazy_ = false;
  bool exiting_ = false;
};

// The main thread's objects are destroyed first at exit, before ATen's own, which the twins need.
struct ExitWatch {
  bool used = false;
  ~ExitWatch() {
    if (used && gettid() == getpid()) the<Scheduler>().stop_running_unasked();
  }
};

thread_local ExitWatch exit_watch;

Scheduler& scheduler() {
  exit_watch.used = true;
  return the<Scheduler>();
}

}  // namespace

void enqueue(cudaStream_t stream, Work work) { scheduler().add(stream, {.work = std::move(work)}); }

void enqueue_beside(cudaStream_t stream, Work work) {
  scheduler().add(stream, {.work = std::move(work), .beside = true});
}

uint64_t chance() {
  thread_local std::mt19937_64 engine(setting("FAKE_GPU_SEED", 0));
  return engine();
}

void device::record(const void* event, cudaStream_t stream) { scheduler().record(event, stream); }

void device::wait(cudaStream_t stream, const void* event) {
  scheduler().add(stream, {.after = scheduler().place_of(event)});
}

void device::read_clock(std::atomic<double>& seconds, cudaStream_t stream) {
  enqueue(stream, [&seconds] {
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
  });
}

void device::synchronize(const void* event) { scheduler().synchronize(event); }
bool device::has_passed(const void* event) { return scheduler().has_passed(event); }

}  // namespace stand_in
