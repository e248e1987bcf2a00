#include "spank/watch/diagnosis.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace strain::spank::watch {
namespace {

constexpr size_t kMostClauses = 3, kMostNamedNodes = 4, kMostRuns = 8;

// The conditions are listed from the likeliest cause of a hang to the least likely.
enum class Condition { kStopped, kUninterruptible, kExited, kElsewhere, kWaiting };

struct RankGroup {
  const RankStack* first = nullptr;  // the lowest rank
  std::string first_node;
  std::string wait;
  std::set<int> ranks;
  std::set<std::string> nodes;

  Condition condition() const {
    if (first->state == 'T') return Condition::kStopped;
    if (first->state == 'D') return Condition::kUninterruptible;
    if (first->state == RankStack::kExited) return Condition::kExited;
    return wait.empty() ? Condition::kElsewhere : Condition::kWaiting;
  }
};

std::vector<RankGroup> group_ranks(const std::vector<NodeStacks>& nodes) {
  std::map<std::tuple<char, Frames, std::string>, RankGroup> by_place;
  for (const NodeStacks& node : nodes) {
    for (const RankStack& rank : node.ranks) {
      // A wait that polls is now running and now asleep, so with a stack those states are the same.
      const bool has_stack = !rank.frames.empty();
      RankGroup& group = by_place[{has_stack && rank.state == 'R' ? 'S' : rank.state, rank.frames,
                                   has_stack ? "" : rank.program + " " + rank.kernel_function}];
      if (group.first == nullptr || rank.rank < group.first->rank) {
        group.first = &rank;
        group.first_node = node.node;
      }
      if (group.wait.empty()) group.wait = rank.wait;
      group.ranks.insert(rank.rank);
      group.nodes.insert(node.node);
    }
  }
  std::vector<RankGroup> groups;
  groups.reserve(by_place.size());
  for (auto& [place, group] : by_place) groups.push_back(std::move(group));
  std::ranges::sort(groups, {}, [](const RankGroup& group) {
    return std::tuple(group.condition(), group.ranks.size(), group.first->rank);
  });
  return groups;
}

std::string list_at_most(Words items, size_t most) {
  if (items.size() <= most) return join(items, ",");
  items.resize(most);
  return join(items, ",") + ",...";
}

// Returns text such as "0-4,6".
std::string list_ranks(const std::set<int>& ranks, size_t most_runs) {
  Words runs;
  int start = 0;
  for (const int rank : ranks) {
    if (!ranks.contains(rank - 1)) start = rank;
    if (ranks.contains(rank + 1)) continue;
    runs.push_back(std::to_string(start));
    if (rank != start) runs.back().append("-").append(std::to_string(rank));
  }
  return list_at_most(runs, most_runs);
}

std::string list_nodes(const std::set<std::string>& nodes) {
  return nodes.size() > kMostNamedNodes ? count_of(nodes.size(), "node")
                                        : join(Words(nodes.begin(), nodes.end()), ",");
}

// Under torchrun, what has exited is a whole task, whose number is not a rank.
std::string name_group(const RankGroup& group, bool any_launched, size_t most_runs) {
  const std::string noun = any_launched && group.condition() == Condition::kExited ? "task" : "rank";
  return noun + (group.ranks.size() == 1 ? " " : "s ") + list_ranks(group.ranks, most_runs) + " on " +
         list_nodes(group.nodes);
}

// Returns the innermost line of the user's own code, such as "dataset.py:88", or else the program's name.
std::string locate(const RankStack& rank) {
  if (rank.frames.empty()) return rank.program;
  const auto users = std::ranges::find_if(rank.frames, &Frame::is_users);
  const std::string& place = users == rank.frames.end() ? rank.frames[0].place : users->place;
  return place.substr(place.rfind('/') + 1);
}

std::string predicate(const RankGroup& group, bool locates_waits) {
  const bool one = group.ranks.size() == 1;
  const std::string is = one ? "is " : "are ", place = locate(*group.first);
  if (group.condition() == Condition::kExited) return one ? "has exited" : "have exited";
  if (group.condition() == Condition::kStopped) return is + "stopped in " + place;
  if (group.condition() == Condition::kUninterruptible) return is + "in uninterruptible sleep in " + place;
  if (group.condition() == Condition::kWaiting)
    return (one ? "waits in " : "wait in ") + group.wait + (locates_waits ? " at " + place : "");
  if (!group.first->frames.empty()) return is + "in " + place;
  return is + (group.first->state == 'R' ? "running " : "asleep in ") + place;
}

std::string summarize(const std::vector<RankGroup>& groups, const std::set<std::string>& silent,
                      bool any_launched) {
  Words clauses;
  if (!silent.empty()) {
    clauses.push_back(list_at_most({silent.begin(), silent.end()}, kMostRuns) +
                      (silent.size() == 1 ? " does not answer" : " do not answer"));
  }
  const bool locates_waits = std::ranges::count(groups, Condition::kWaiting, &RankGroup::condition) > 1 ||
                             (groups.size() == 1 && silent.empty());
  size_t left_out = 0;
  for (size_t i = 0; i < groups.size(); ++i) {
    const RankGroup& group = groups[i];
    const bool is_last = i + 1 == groups.size();
    if (!is_last && i + 1 >= kMostClauses) {
      left_out += group.ranks.size();
      continue;
    }
    const std::string count = std::to_string(group.ranks.size());
    std::string subject = name_group(group, any_launched, kMostRuns);
    if (is_last && left_out == 0 && group.ranks.size() > 1)
      subject = clauses.empty() ? "all " + count + " ranks" : "the other " + count;
    clauses.push_back(join({subject, predicate(group, locates_waits)}, " "));
  }
  if (left_out > 0)
    clauses.push_back(std::to_string(left_out) + (left_out == 1 ? " more is" : " more are") + " elsewhere");
  return join(clauses, "; ");
}

std::string print_frames(const Frames& frames) {
  constexpr std::string_view kPackages = "-packages/";
  std::string text;
  for (Frame frame : frames) {
    if (const size_t at = frame.place.rfind(kPackages); at != std::string::npos)
      frame.place.erase(0, at + kPackages.size());
    text.append("    ").append(frame.text()).append("\n");
  }
  return text;
}

std::string print_group(const RankGroup& group, bool any_launched) {
  const RankStack& first = *group.first;
  std::string text = "\n" + name_group(group, any_launched, group.ranks.size());
  if (group.condition() == Condition::kExited) return text + " " + predicate(group, false) + "\n";
  const bool one = group.ranks.size() == 1;
  const std::string whose = one ? "" : " of rank " + std::to_string(first.rank);
  text += " (process " + std::to_string(first.pid) + (one ? "" : " on " + group.first_node + ", and others") +
          "):\n";
  if (first.frames.empty() || group.condition() < Condition::kExited) {
    const std::map<char, std::string> states{
        {'R', "running"}, {'T', "stopped"}, {'D', "in uninterruptible sleep"}};
    text += "    " + first.program + " is " +
            (states.contains(first.state) ? states.at(first.state) : "asleep") +
            (first.kernel_function.empty() ? "" : ", in the kernel's " + first.kernel_function) + "\n";
  }
  text += print_frames(first.frames);
  for (const Helper& helper : first.helpers)
    text.append("  ").append(helper.title).append(whose).append(":\n").append(print_frames(helper.frames));
  return text;
}

std::string find_blamed_node(const std::vector<RankGroup>& groups, std::set<std::string> blamed) {
  if (blamed.empty() && groups.size() > 1) {
    // If all are in the same condition, only a majority makes the others odd.
    const RankGroup& last = groups.back();
    for (const RankGroup& group : groups) {
      if (group.condition() == groups[0].condition() &&
          (group.condition() != last.condition() || group.ranks.size() < last.ranks.size()))
        blamed.insert(group.nodes.begin(), group.nodes.end());
    }
  }
  return blamed.size() == 1 ? *blamed.begin() : "";
}

}  // namespace

Diagnosis diagnose(const std::vector<NodeStacks>& nodes, size_t most_groups) {
  std::set<std::string> silent, problems;
  Words nccl;
  bool any_launched = false;
  for (const NodeStacks& node : nodes) {
    if (!node.answered) silent.insert(node.node);
    if (node.nccl.size() > nccl.size()) nccl = node.nccl;
    for (const RankStack& rank : node.ranks) {
      any_launched = any_launched || rank.launched;
      if (!rank.problem.empty()) problems.insert(rank.problem);
    }
  }
  const std::vector<RankGroup> groups = group_ranks(nodes);
  Diagnosis diagnosis{.summary = summarize(groups, silent, any_launched),
                      .blamed_node = find_blamed_node(groups, silent)};
  std::string& details = diagnosis.details;
  for (size_t i = 0; i < groups.size(); ++i) {
    if (i + 1 < most_groups || i + 1 == groups.size()) details += print_group(groups[i], any_launched);
  }
  if (groups.size() > most_groups)
    details += "\nNot shown: " + count_of(groups.size() - most_groups, "more stack") + ".\n";
  if (!nccl.empty()) details += "\nNCCL's RAS service reports:\n    " + join(nccl, "\n    ") + "\n";
  for (const std::string& problem : problems) details.append("\nNote: ").append(problem).append(".\n");
  return diagnosis;
}

}  // namespace strain::spank::watch
