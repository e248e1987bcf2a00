// A rank that calls one of Job's typed exchanges, and writes what it received to the file FOLDER/RANK.
// Usage: exchange_probe SCENARIO FOLDER
#include <fstream>
#include <map>

#include "runtime/error.h"
#include "tests/distributed/rank_main.h"

namespace strain::test {
namespace {

// It has padding between its fields, and zero bytes inside them.
struct Sample {
  char letter = '?';
  int64_t count = 0;
  double share = 0;
};

Sample sample_of(int rank) { return {static_cast<char>('a' + rank), int64_t{rank} << 40, rank / 4.0}; }

// The string and the vector of rank 0 are empty. The other strings contain a zero byte.
std::string string_of(int rank) { return rank == 0 ? "" : std::string(rank, 'x') + '\0' + 'y'; }

std::vector<Sample> vector_of(int rank) {
  std::vector<Sample> samples(rank);
  for (int i = 0; i < rank; ++i) samples[i] = sample_of(i + rank);
  return samples;
}

std::string show(bool value) { return value ? "true" : "false"; }
std::string show(const Sample& one) { return fmt::format("{}/{}/{:g}", one.letter, one.count, one.share); }

std::string show(std::string text) {
  std::ranges::replace(text, '\0', '0');
  return "'" + text + "'";
}

template <class Value>
std::string show(const std::vector<Value>& values) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : " ") + show(value);
  return "[" + text + "]";
}

// Each scenario returns one line for each call. A braced list is evaluated in order, so the ranks make their
// calls in the same order.
using Lines = std::vector<std::string>;

Lines gather(Job& job, int rank) {
  return {show(job.gather(string_of(rank))), show(job.gather(std::string())),
          show(job.gather(sample_of(rank))), show(job.gather(vector_of(rank))), show(job.gather(rank == 1))};
}

Lines broadcast(Job& job, int rank) {
  return {show(job.broadcast(string_of(rank))), show(job.broadcast(string_of(rank), 2)),
          show(job.broadcast(sample_of(rank), 1)), show(job.broadcast(vector_of(rank))),
          show(job.broadcast(vector_of(rank), 2))};
}

Lines broadcast_in_groups(Job& job, int rank) { return {show(job.broadcast(sample_of(rank), rank % 2))}; }

// The first `count` ranks vote yes, and then the last `count` do.
Lines vote(Job& job, int rank) {
  Lines lines;
  for (int count = 0; count <= job.self().size; ++count) {
    const bool all = job.all_of(rank < count);
    const bool any = job.any_of(rank >= job.self().size - count);
    lines.push_back(fmt::format("{} votes: all {}, any {}", count, all, any));
  }
  return lines;
}

Lines ask(Job& job, int rank) {
  const auto ask_for = [&](auto answer) {
    return show(job.ask_first_rank([&] {
      if (rank != 0) throw Error("the question ran on rank {}.", rank);
      return answer;
    }));
  };
  return {ask_for(string_of(rank + 1)), ask_for(string_of(rank)), ask_for(sample_of(rank + 1)),
          ask_for(vector_of(rank + 2)), ask_for(rank == 0)};
}

Lines ask_and_fail(Job& job, int /*rank*/) {
  return {job.ask_first_rank([]() -> std::string { throw Error("the disk is on fire."); })};
}

}  // namespace
}  // namespace strain::test

int main(int argc, char** argv) {
  using namespace strain::test;
  const std::map<std::string, Lines (*)(strain::Job&, int rank)> scenarios{
      {"gather", gather},
      {"broadcast", broadcast},
      {"broadcast-in-groups", broadcast_in_groups},
      {"vote", vote},
      {"ask", ask},
      {"ask-and-fail", ask_and_fail}};
  if (argc != 3 || !scenarios.contains(argv[1])) return 2;
  return rank_main({}, [&](strain::Job& job) {
    const Lines lines = scenarios.at(argv[1])(job, job.self().rank);
    std::ofstream file(fmt::format("{}/{}", argv[2], job.self().rank));
    for (const std::string& line : lines) file << line << '\n';
  });
}
