#include "spank/restart/node_pool.h"

#include <algorithm>
#include <tuple>

namespace strain::spank {

Words NodePool::alive() const {
  Words nodes = nodes_;
  std::erase_if(nodes, [&](const std::string& node) { return lost_.contains(node); });
  return nodes;
}

Words NodePool::choose(size_t count, const Words& current, bool may_shrink) const {
  const std::set<std::string> in_use(current.begin(), current.end());
  Words ranked = alive();
  std::ranges::stable_sort(ranked, {}, [&](const std::string& node) {
    return std::tuple(is_suspect(node) ? blames_of(node) : 0, !in_use.contains(node), node == own_node_);
  });
  if (may_shrink && !ranked.empty() && !is_suspect(ranked.front()))
    std::erase_if(ranked, [&](const std::string& node) { return is_suspect(node); });
  ranked.resize(std::min(count, ranked.size()));

  const std::set<std::string> chosen(ranked.begin(), ranked.end());
  Words nodes = nodes_;
  std::erase_if(nodes, [&](const std::string& node) { return !chosen.contains(node); });
  return nodes;
}

}  // namespace strain::spank
