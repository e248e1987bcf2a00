// A Job is the set of ranks that were launched together. It exchanges small values between them during
// set-up, and makes sure that a failure of any rank ends all of them with one message.
#pragma once

#include <algorithm>
#include <chrono>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "runtime/wire.h"

namespace strain {

class Watchdog;

// Says where this process stands in the job.
struct Identity {
  int rank = 0;  // among all ranks of the job
  int size = 1;
  int local_rank = 0;  // among the ranks of this node
  int local_size = 1;
  std::string host;
  bool reused_task = false;  // whether an earlier program of this task has used its PMIx server
  bool over_tcp = false;     // whether the ranks met without PMIx
};

// Every rank throws this after one of them has printed the cause. The caller should only exit.
class JobFailed : public std::exception {
 public:
  const char* what() const noexcept override { return "the job failed"; }
};

// Says how long the ranks wait for each other. Slurm itself gives up on an exchange after 300 s.
struct Timeouts {
  std::chrono::milliseconds heartbeat = std::chrono::minutes(1);    // the most time between heartbeats
  std::chrono::milliseconds exchange = std::chrono::minutes(4);     // for a rank that does not arrive
  std::chrono::milliseconds collective = std::chrono::minutes(10);  // for a collective that makes no progress
  // This limits MPI's or NCCL's initialization and shutdown, once all ranks have joined it.
  std::chrono::milliseconds connect = std::chrono::minutes(10);

  // Derives all the timeouts from the one deadline that the user sets.
  static Timeouts of(std::chrono::milliseconds deadline);
};

// If a rank exits without destroying its Job, the other ranks report that it has died.
class Job {
 public:
  virtual ~Job() = default;

  virtual const Identity& self() const = 0;
  virtual const Timeouts& timeouts() const = 0;

  // Returns the watchdog, which enforces the timeouts. Code that waits for other ranks must register the wait
  // with it, and code that keeps them waiting must hold a Busy.
  virtual Watchdog& watchdog() = 0;

  // Every rank passes some bytes, and receives those of all ranks in rank order. It is meant for set-up, and
  // is too slow for each step. Without PMIx, a rank can pass at most 1 MiB.
  virtual std::vector<std::string> exchange(std::string_view mine) = 0;

  // Every rank runs `work`, which may take any time but must not communicate with other ranks. If it throws
  // on any rank, the first cause is printed once and every rank throws JobFailed. A rank whose work is still
  // running some seconds later exits with status 1 instead.
  virtual void together(const std::function<void()>& work) = 0;

  // Reports a failure that the other ranks cannot know of. It prints the cause with this rank and host, and
  // ends all ranks. Any thread may call it.
  [[noreturn]] virtual void abort(std::string_view cause) = 0;

  bool is_first() const { return self().rank == 0; }

  // The functions below are built on exchange() and together(), so every rank must call them. A value is a
  // plain struct, a string, or a vector of plain structs.

  // Returns every rank's value, in rank order.
  template <class Value>
  std::vector<Value> gather(const Value& mine) {
    std::vector<Value> all;
    for (const std::string& bytes : exchange(to_wire(mine))) all.push_back(from_wire<Value>(bytes));
    return all;
  }

  // Returns the value that rank `root` gave. Groups of ranks may name different roots, if each root names
  // itself.
  template <class Value>
  Value broadcast(const Value& mine, int root = 0) {
    return from_wire<Value>(exchange(self().rank == root ? to_wire(mine) : std::string_view()).at(root));
  }

  bool all_of(bool mine) { return std::ranges::count(gather<char>(mine ? 1 : 0), 0) == 0; }
  bool any_of(bool mine) { return !all_of(!mine); }

  // Works like together(), and returns what `make` returns on this rank.
  template <class Make>
  auto make_together(const Make& make) {
    std::optional<std::invoke_result_t<Make>> made;
    together([&] { made.emplace(make()); });
    return std::move(made.value());
  }

  // The first rank runs `work`, and the others wait for as long as it takes.
  void on_first_rank(const std::function<void()>& work) {
    together([&] {
      if (is_first()) work();
    });
  }

  // The first rank runs `question`, and every rank returns its answer.
  template <class Question>
  auto ask_first_rank(const Question& question) {
    std::invoke_result_t<Question> answer{};
    on_first_rank([&] { answer = question(); });
    return broadcast(answer);
  }
};

// Connects to the other ranks through PMIx, or else over TCP at MASTER_ADDR. Returns a single-rank job if no
// launcher started several tasks. Throws JobFailed if there are several tasks and neither way is available.
std::unique_ptr<Job> join_job(const Timeouts& timeouts = {});

// Returns a single-rank job, even if a launcher started several tasks.
std::unique_ptr<Job> single_rank_job();

// Flushes standard output, and prints "strain: error: CAUSE" in one write. The plugin then repeats the cause
// as the step's last line, and names no "first failure" of its own.
void print_error(std::string_view cause);

// Makes SIGTERM end this process with status 1. A rank calls it before it throws JobFailed. The launcher may
// send SIGTERM as soon as another rank has exited, and the job's status should not depend on which rank is
// first.
void fail_on_termination();

}  // namespace strain
