// A stand-in for PMIx, for LD_PRELOAD. The process is rank PMIX_RANK of DRY_PMIX_SIZE, with eight ranks on
// each node and no launcher. In an exchange, the other ranks appear to send the same value as this one,
// except that they have GPUs and hosts of their own.
#include <pmix.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "tests/gpu/stand_in/entry.h"

namespace {

constexpr uint32_t kRanksPerNode = 8;

uint32_t variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? 0 : std::stoul(value);
}

std::string last_put;

// The runtime adds one byte in front of each value, and the rank's own data follows it.
bool says_its_host_name() {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return !last_put.empty() && last_put.substr(1) == host.data();
}

std::string said_by(pmix_rank_t rank) {
  const uint32_t node = rank / kRanksPerNode;
  if (says_its_host_name() && node != variable("PMIX_RANK") / kRanksPerNode)
    return last_put + "-" + std::to_string(node);
  // A stand-in GPU's UUID consists of zeros followed by its ordinal.
  const bool uuid = last_put.size() == 33 && last_put.substr(1, 30) == std::string(30, '0');
  return uuid && rank != variable("PMIX_RANK") ? last_put + std::to_string(rank) : last_put;
}

std::string local_peers() {
  const uint32_t first = variable("PMIX_RANK") / kRanksPerNode * kRanksPerNode;
  std::string peers = std::to_string(first);
  for (uint32_t rank = first + 1; rank < std::min(first + kRanksPerNode, variable("DRY_PMIX_SIZE")); ++rank)
    peers += "," + std::to_string(rank);
  return peers;
}

// The caller frees what it gets.
void* allocated_copy(const void* start, size_t bytes) {
  return std::memcpy(std::malloc(bytes), start, bytes);
}

pmix_value_t value_of(pmix_rank_t rank, std::string_view key) {
  if (key == PMIX_JOB_SIZE) return {PMIX_UINT32, {.uint32 = variable("DRY_PMIX_SIZE")}};
  if (key == PMIX_LOCAL_RANK) return {PMIX_UINT16, {.uint16 = static_cast<uint16_t>(rank % kRanksPerNode)}};
  if (key == PMIX_LOCAL_PEERS) return {PMIX_STRING, {.string = strdup(local_peers().c_str())}};
  const std::string bytes = said_by(rank);
  return {PMIX_BYTE_OBJECT,
          {.bo = {static_cast<char*>(allocated_copy(bytes.data(), bytes.size())), bytes.size()}}};
}

}  // namespace

SUCCEEDS(PMIx_Abort);
SUCCEEDS(PMIx_Commit);
SUCCEEDS(PMIx_Finalize);
ENTRY(PMIx_Fence_nb) { return PMIX_OPERATION_SUCCEEDED; }

extern "C" {

pmix_status_t PMIx_Init(pmix_proc_t* proc, pmix_info_t*, size_t) {
  *proc = {"dry", variable("PMIX_RANK")};
  return proc->rank < variable("DRY_PMIX_SIZE") ? PMIX_SUCCESS : PMIX_ERR_BAD_PARAM;
}

pmix_status_t PMIx_Put(pmix_scope_t, const char*, pmix_value_t* val) {
  last_put.assign(val->data.bo.bytes, val->data.bo.size);
  return PMIX_SUCCESS;
}

pmix_status_t PMIx_Get(const pmix_proc_t* proc, const char* key, const pmix_info_t*, size_t,
                       pmix_value_t** val) {
  if (last_put.empty() && !std::string_view(key).starts_with("pmix.")) return PMIX_ERR_NOT_FOUND;
  const pmix_value_t value = value_of(proc->rank, key);
  *val = static_cast<pmix_value_t*>(allocated_copy(&value, sizeof value));
  return PMIX_SUCCESS;
}

}  // extern "C"
