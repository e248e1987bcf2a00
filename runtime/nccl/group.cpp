#include "runtime/nccl/group.h"

#include "runtime/error.h"
#include "runtime/nccl/monitor.h"

namespace strain {

NcclGroup join_group(Job& job, std::span<const int> groups, int max_channels) {
  static constexpr Operation kJoin{
      "NCCL initialization",
      "Check NCCL_SOCKET_IFNAME and the firewall; NCCL_DEBUG=INFO shows what NCCL tries.", true};
  const int self = job.self().rank;
  NcclGroup group;
  for (int rank = 0; rank < job.self().size; ++rank) {
    if (groups[rank] == groups[self]) group.ranks.push_back(rank);
  }

  const int first = group.ranks.front();
  ncclUniqueId id{};
  job.together([&] {
    const ncclResult_t status = self == first ? ncclGetUniqueId(&id) : ncclSuccess;
    if (status != ncclSuccess) throw Error("{}", describe_nccl(status, "open its rendezvous"));
  });
  id = job.broadcast(id, first);

  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.maxCTAs = max_channels;
  const ScopedWait waiting(job.watchdog().counter(kCollectives), kJoin);
  const auto size = static_cast<int>(group.ranks.size());
  check_nccl(job.watchdog(),
             ncclCommInitRankConfig(&group.comm, size, id, group.rank_in_group(self), &config),
             "connect the ranks");
  return group;
}

}  // namespace strain
