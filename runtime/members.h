#pragma once

#include <map>
#include <span>
#include <vector>

namespace strain {

// The ranks that one communicator connects. It numbers them, and their nodes, from 0.
struct Members {
  // Both lists have an element for each of the job's ranks. `self` is this process's rank in the job.
  Members(std::span<const int> groups, std::span<const int> job_nodes, int self) {
    std::map<int, int> numbers;
    for (int each = 0; each < std::ssize(groups); ++each) {
      if (groups[each] != groups[self]) continue;
      if (each == self) rank = size();
      in_job.push_back(each);
      nodes.push_back(numbers.emplace(job_nodes[each], numbers.size()).first->second);
    }
  }

  int size() const { return static_cast<int>(in_job.size()); }

  int rank = 0;
  std::vector<int> in_job;  // each member's rank in the job
  std::vector<int> nodes;
};

}  // namespace strain
