// Remembers what has happened to each of a job's nodes, and chooses the nodes of the next step.
#pragma once

#include <map>
#include <set>
#include <string>

#include "spank/base/text.h"

namespace strain::spank {

class NodePool {
 public:
  // `own_node` is the node on which this process runs, or "". Nothing can restart a step once that node is
  // lost, so it is the last to be given ranks.
  NodePool(Words nodes, std::string own_node) : nodes_(std::move(nodes)), own_node_(std::move(own_node)) {}

  // Returns the nodes that are not lost.
  Words alive() const;
  const std::set<std::string>& lost() const { return lost_; }

  void lose(const std::string& node) { lost_.insert(node); }
  void blame(const std::string& node) { ++blames_[node]; }

  // Returns whether the node has been blamed often enough to be left out.
  bool is_suspect(const std::string& node) const { return blames_of(node) >= kBlamesToLeaveOut; }

  // Returns up to `count` nodes in the job's order, keeping those of `current` where it can. Suspects make
  // up the number, unless the step `may_shrink` and some other node is left.
  Words choose(size_t count, const Words& current, bool may_shrink) const;

 private:
  static constexpr int kBlamesToLeaveOut = 2;

  int blames_of(const std::string& node) const { return blames_.contains(node) ? blames_.at(node) : 0; }

  Words nodes_;
  std::string own_node_;
  std::set<std::string> lost_;
  std::map<std::string, int> blames_;
};

}  // namespace strain::spank
