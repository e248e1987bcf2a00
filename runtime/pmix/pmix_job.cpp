#include "runtime/pmix/pmix_job.h"

#include <pmix.h>

#include <algorithm>
#include <future>
#include <memory>
#include <numeric>
#include <sstream>
#include <thread>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "runtime/rendezvous.h"
#include "runtime/watchdog/diagnosis.h"

namespace strain {
namespace {

using namespace std::chrono_literals;
using Promise = std::promise<pmix_status_t>;

struct ReleaseValue {
  void operator()(pmix_value_t* value) const { PMIX_VALUE_RELEASE(value); }
};
using Value = std::unique_ptr<pmix_value_t, ReleaseValue>;

void check(pmix_status_t status, const char* action) {
  if (status != PMIX_SUCCESS) throw Error("PMIx could not {}: {}.", action, PMIx_Error_string(status));
}

pmix_info_t flag(const char* key) {
  pmix_info_t info{};
  std::string_view(key).copy(info.key, PMIX_MAX_KEYLEN);
  info.value.type = PMIX_BOOL;
  info.value.data.flag = true;
  return info;
}

pmix_proc_t process_of(const std::string& space, pmix_rank_t rank) {
  pmix_proc_t process{.rank = rank};
  space.copy(process.nspace, PMIX_MAX_NSLEN);
  return process;
}

// Clients cache what they have read, so no key is used twice.
std::string key_of(int64_t exchange) { return fmt::format("strain.{}", exchange); }

// Returns null if the key has no value. It looks only at data that has already arrived, because a request to
// a remote server can hang under Slurm.
Value get(const std::string& space, pmix_rank_t rank, const char* key) {
  const pmix_proc_t owner = process_of(space, rank);
  const pmix_info_t immediate = flag(PMIX_IMMEDIATE);
  pmix_value_t* value = nullptr;
  return Value(PMIx_Get(&owner, key, &immediate, 1, &value) == PMIX_SUCCESS ? value : nullptr);
}

int job_size(const std::string& space) {
  const Value size = get(space, PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
  if (!size || size->type != PMIX_UINT32)
    throw Error("the launcher's PMIx server does not give the job's size.");
  return static_cast<int>(size->data.uint32);
}

// The callback owns its promise, because it may run after the caller has timed out.
void fulfil(pmix_status_t status, void* promise) {
  std::unique_ptr<Promise>(static_cast<Promise*>(promise))->set_value(status);
}

std::future<pmix_status_t> start_fence() {
  static const pmix_info_t collect = flag(PMIX_COLLECT_DATA);
  auto* promise = new Promise;
  auto outcome = promise->get_future();
  const pmix_status_t started = PMIx_Fence_nb(nullptr, 0, &collect, 1, fulfil, promise);
  if (started != PMIX_SUCCESS) fulfil(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, promise);
  return outcome;
}

// Returns those of `ranks` whose servers do not confirm within two seconds that they have published `key`.
// The requests may outlive this call and point into `key`, so it must stay valid.
std::vector<int> ranks_without_key(const std::string& space, const std::string& key,
                                   const std::vector<int>& ranks) {
  std::vector<std::future<pmix_status_t>> outcomes;
  for (const int rank : ranks) {
    auto* promise = new Promise;
    outcomes.push_back(promise->get_future());
    const pmix_proc_t owner = process_of(space, rank);
    const auto finish = [](pmix_status_t status, pmix_value_t*, void* data) { fulfil(status, data); };
    const pmix_status_t started = PMIx_Get_nb(&owner, key.c_str(), nullptr, 0, finish, promise);
    if (started != PMIX_SUCCESS) fulfil(started, promise);
  }
  const auto deadline = std::chrono::steady_clock::now() + 2s;
  std::vector<int> absent;
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (outcomes[i].wait_until(deadline) == std::future_status::timeout ||
        outcomes[i].get() != PMIX_SUCCESS) {
      absent.push_back(ranks[i]);
    }
  }
  return absent;
}

// Holds this process's connection to its PMIx server. It uses only put, fence, get and abort, which are all
// that Slurm's server offers.
class PmixClient final : public Rendezvous {
 public:
  PmixClient();
  ~PmixClient() override { PMIx_Finalize(nullptr, 0); }

  const Identity& self() const override { return self_; }
  std::vector<std::string> exchange(std::string_view mine,
                                    std::optional<std::chrono::milliseconds> timeout) override;
  void abort() override { PMIx_Abort(1, "", nullptr, 0); }

  bool task_was_used_before() const;

 private:
  void wait_for_fence(const std::future<pmix_status_t>& fence, std::chrono::milliseconds timeout) const;
  std::string host_of(int rank) const;
  std::vector<int> ranks_of_this_node() const;

  std::string namespace_;
  std::string key_;  // the key of the latest exchange
  Identity self_;
  int64_t exchanges_ = 0;
};

PmixClient::PmixClient() {
  pmix_proc_t process{};
  if (const pmix_status_t status = PMIx_Init(&process, nullptr, 0); status != PMIX_SUCCESS) {
    throw Error(
        "cannot reach the launcher's PMIx server: {}. A container must see the server's folder; if PMIX_RANK "
        "is left over from another job, unset it.",
        PMIx_Error_string(status));
  }
  namespace_ = process.nspace;
  self_ = {.rank = static_cast<int>(process.rank),
           .size = job_size(namespace_),
           .local_size = 0,
           .host = host_name()};
  for (const int peer : ranks_of_this_node()) {
    ++self_.local_size;
    if (peer < self_.rank) ++self_.local_rank;
  }
}

std::vector<int> PmixClient::ranks_of_this_node() const {
  std::vector<int> ranks;
  const Value listed = get(namespace_, PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS);
  if (listed && listed->type == PMIX_STRING) {
    std::istringstream list(listed->data.string);
    for (int rank = 0; list >> rank; list.ignore()) ranks.push_back(rank);
    return ranks;
  }
  // A client of PMIx 5 or 6 gets no such list from a Slurm with PMIx 4.
  const std::string here = host_of(self_.rank);
  if (here.empty()) throw Error("the launcher's PMIx server does not say which ranks share this node.");
  for (int rank = 0; rank < self_.size; ++rank) {
    if (host_of(rank) == here) ranks.push_back(rank);
  }
  return ranks;
}

// Returns whether an earlier program of this task has used the server. With the hash store, that program's
// keys are still there. The shared-memory store admits only one client for each task, and gives a later one
// no PMIX_LOCAL_RANK.
bool PmixClient::task_was_used_before() const {
  return get(namespace_, self_.rank, key_of(0).c_str()) || !get(namespace_, self_.rank, PMIX_LOCAL_RANK);
}

std::string PmixClient::host_of(int rank) const {
  const Value name = get(namespace_, rank, PMIX_HOSTNAME);
  return name && name->type == PMIX_STRING ? name->data.string : "";
}

// Slurm ignores PMIX_TIMEOUT, so the timeout is enforced here. A fence does not say which ranks are missing,
// so this finds them by looking up their keys.
void PmixClient::wait_for_fence(const std::future<pmix_status_t>& fence,
                                std::chrono::milliseconds timeout) const {
  const auto ended = [&](auto within) { return fence.wait_for(within) == std::future_status::ready; };
  if (ended(timeout)) return;
  // Only the lowest rank that has arrived needs to look up all the others. So a rank first samples three
  // lower ones, and waits if any of them has arrived.
  const std::vector<int> lower{0, self_.rank / 2, self_.rank - 1};
  if (self_.rank > 0 && ranks_without_key(namespace_, key_, lower).size() < lower.size() &&
      ended(kReportGracePeriod))
    return;
  std::vector<int> others(self_.size);
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, self_.rank);
  std::vector<RankOnHost> absent;
  for (const int rank : ranks_without_key(namespace_, key_, others)) absent.push_back({rank, host_of(rank)});
  const bool reports = !absent.empty() && std::ranges::count_if(absent, [&](const auto& one) {
                                            return one.rank < self_.rank;
                                          }) == self_.rank;
  if (!ended(reports ? 0s : kReportGracePeriod)) throw Error("{}", describe_missing_ranks(absent, timeout));
}

std::vector<std::string> PmixClient::exchange(std::string_view mine,
                                              std::optional<std::chrono::milliseconds> timeout) {
  if (self_.size == 1) return {std::string(mine)};

  key_ = key_of(exchanges_++);
  std::string bytes = fmt::format("={}", mine);  // the extra byte keeps a value from being empty
  pmix_value_t value{.type = PMIX_BYTE_OBJECT, .data = {.bo = {bytes.data(), bytes.size()}}};
  check(PMIx_Put(PMIX_GLOBAL, key_.c_str(), &value), "store a value");
  check(PMIx_Commit(), "publish a value");
  auto fence = start_fence();
  if (timeout) wait_for_fence(fence, *timeout);
  if (const pmix_status_t status = fence.get(); status != PMIX_SUCCESS) {
    throw Error("not every rank arrived (PMIx: {}). Look for a task that ended early or did not run strain.",
                PMIx_Error_string(status));
  }

  std::vector<std::string> all;
  all.reserve(self_.size);
  for (int rank = 0; rank < self_.size; ++rank) {
    // A fence can succeed without a rank that has died.
    const Value theirs = get(namespace_, rank, key_.c_str());
    if (!theirs) throw Error("{} has ended early.", name_ranks({{rank, host_of(rank)}}));
    all.emplace_back(theirs->data.bo.bytes + 1, theirs->data.bo.size - 1);
  }
  return all;
}

}  // namespace

bool built_with_pmix() { return true; }

std::unique_ptr<Job> join_through_pmix(const Timeouts& timeouts) {
  auto job = join_rendezvous(
      [] {
        auto client = std::make_unique<PmixClient>();
        if (client->self().size > 1 && client->task_was_used_before()) client.reset();
        return client;
      },
      timeouts);
  if (job) job->together([&] { check_rank_variables(job->self().rank, job->self().size, "PMIx"); });
  return job;
}

}  // namespace strain
