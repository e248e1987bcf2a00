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

class Watch;

struct Identity {
  int rank = 0;  // global
  int size = 1;
  int local_rank = 0;  // among the ranks of this node
  int local_size = 1;
  std::string host;
  bool reused_task = false;  // an earlier program of this task has already used its PMIx server
  bool over_tcp = false;     // the ranks met without PMIx
};

// Thrown on every rank once the cause has been printed, by one of them. Nothing remains but to exit.
class JobFailed : public std::exception {
 public:
  const char* what() const noexcept override { return "the job failed"; }
};

// How long ranks wait for each other. Slurm itself gives up on an exchange after 300 s.
struct Patience {
  std::chrono::milliseconds heartbeat = std::chrono::minutes(1);    // the longest silence of a rank at work
  std::chrono::milliseconds exchange = std::chrono::minutes(4);     // for a rank that does not arrive
  std::chrono::milliseconds collective = std::chrono::minutes(10);  // for a collective that makes no progress
  std::chrono::milliseconds connect =
      std::chrono::minutes(10);  // for MPI or NCCL to start, once all are there

  // All of them from the one number that a user sets.
  static Patience of(std::chrono::milliseconds deadline);
};

// The ranks that were launched together. A rank that exits without destroying it has died, to the others.
class Job {
 public:
  virtual ~Job() = default;

  virtual const Identity& self() const = 0;
  virtual const Patience& patience() const = 0;

  // What keeps the deadlines. Whoever waits for other ranks, or keeps them waiting for a reason, tells it.
  virtual Watch& watch() = 0;

  // Every rank gives some bytes and receives everyone's, in rank order. For set-up, not for each step.
  virtual std::vector<std::string> exchange(std::string_view mine) = 0;

  // Every rank runs `work`, which may take any time and involves no other rank. If it throws anywhere, the
  // first cause is printed once and every rank throws JobFailed, but for a rank whose work is still running
  // seconds later: that one exits with status 1.
  virtual void together(const std::function<void()>& work) = 0;

  // For a failure that the other ranks cannot know of: prints it with the rank and host, and ends them all.
  // Any thread may call it.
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

  // Returns the value that rank `root` gave.
  template <class Value>
  Value broadcast(const Value& mine, int root = 0) {
    return from_wire<Value>(exchange(self().rank == root ? to_wire(mine) : std::string_view()).at(root));
  }

  bool all_of(bool mine) { return std::ranges::count(gather<char>(mine ? 1 : 0), 0) == 0; }
  bool any_of(bool mine) { return !all_of(!mine); }

  // Like together(), but it returns what `make` returns on this rank.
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

// Meets the other ranks through PMIx or else at MASTER_ADDR, or makes a job of one where no launcher started
// several. One of several tasks that has neither throws JobFailed.
std::unique_ptr<Job> join_job(const Patience& timeouts = {});

// A job of one, whatever the launcher.
std::unique_ptr<Job> solitary_job();

// Prints "strain: error: CAUSE" in one piece, after whatever waits in standard output. The plugin then
// repeats it as the step's last line, and names no "first failure" of its own.
void print_error(std::string_view cause);

// For a rank that is about to throw JobFailed. A launcher may send SIGTERM as soon as another has exited;
// from now on that gives status 1 too, so that the job's status does not depend on who was quickest.
void fail_on_termination();

}  // namespace strain
