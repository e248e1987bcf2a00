#include "runtime/pmix/pmix_job.h"

#include <pmix.h>

#include <future>
#include <memory>
#include <sstream>

#include "runtime/error.h"
#include "runtime/launcher.h"
#include "runtime/meeting.h"

namespace strain {
namespace {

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

// Null if there is none. Only what has already arrived counts: asking a remote server can hang under Slurm.
Value get(const std::string& space, pmix_rank_t rank, const char* key) {
  pmix_proc_t owner{.rank = rank};
  space.copy(owner.nspace, PMIX_MAX_NSLEN);
  const pmix_info_t immediate = flag(PMIX_IMMEDIATE);
  pmix_value_t* value = nullptr;
  return Value(PMIx_Get(&owner, key, &immediate, 1, &value) == PMIX_SUCCESS ? value : nullptr);
}

Value get_of_job(const std::string& space, const char* key, pmix_data_type_t type) {
  Value value = get(space, PMIX_RANK_WILDCARD, key);
  if (!value || value->type != type) throw Error("the launcher's PMIx server does not give {}.", key);
  return value;
}

// Slurm ignores PMIX_TIMEOUT, so the deadline is kept here.
void fence(std::chrono::milliseconds patience) {
  using Promise = std::promise<pmix_status_t>;
  static const pmix_info_t collect = flag(PMIX_COLLECT_DATA);
  // The callback owns the promise, since it may come after the deadline.
  auto* promise = new Promise;
  auto outcome = promise->get_future();
  const auto finish = [](pmix_status_t status, void* data) {
    std::unique_ptr<Promise>(static_cast<Promise*>(data))->set_value(status);
  };
  const pmix_status_t started = PMIx_Fence_nb(nullptr, 0, &collect, 1, finish, promise);
  if (started != PMIX_SUCCESS) finish(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, promise);
  if (outcome.wait_for(patience) == std::future_status::timeout) {
    throw Error(
        "not every rank arrived within {:g} s. Look for a task that ended early or did not run strain.",
        std::chrono::duration<double>(patience).count());
  }
  if (const pmix_status_t status = outcome.get(); status != PMIX_SUCCESS) {
    throw Error("not every rank arrived (PMIx: {}). Look for a task that ended early or did not run strain.",
                PMIx_Error_string(status));
  }
}

// This process's connection to its PMIx server. It keeps to put, fence, get and abort, which are all that
// Slurm's server offers.
class PmixClient final : public Meeting {
 public:
  PmixClient();
  ~PmixClient() override { PMIx_Finalize(nullptr, 0); }

  const Identity& self() const override { return self_; }
  std::vector<std::string> exchange(std::string_view mine, std::chrono::milliseconds patience) override;
  void abort() override { PMIx_Abort(1, "", nullptr, 0); }

 private:
  std::string namespace_;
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
           .size = static_cast<int>(get_of_job(namespace_, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32),
           .local_size = 0,
           .host = host_name(),
           .reused_task = !get(namespace_, process.rank, PMIX_LOCAL_RANK)};
  // The server forgets PMIX_LOCAL_RANK when the first program of a task ends, so it is derived.
  std::istringstream peers(get_of_job(namespace_, PMIX_LOCAL_PEERS, PMIX_STRING)->data.string);
  for (int peer = 0; peers >> peer; peers.ignore()) {
    ++self_.local_size;
    if (peer < self_.rank) ++self_.local_rank;
  }
}

std::vector<std::string> PmixClient::exchange(std::string_view mine, std::chrono::milliseconds patience) {
  if (self_.size == 1) return {std::string(mine)};

  // Clients cache what they have read, so no key is used twice. The extra byte keeps a value from being
  // empty.
  const std::string key = fmt::format("strain.{}", exchanges_++);
  std::string bytes = fmt::format("={}", mine);
  pmix_value_t value{.type = PMIX_BYTE_OBJECT, .data = {.bo = {bytes.data(), bytes.size()}}};
  check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "store a value");
  check(PMIx_Commit(), "publish a value");
  fence(patience);

  std::vector<std::string> all;
  all.reserve(self_.size);
  for (int rank = 0; rank < self_.size; ++rank) {
    // A fence can succeed without a rank that has died.
    const Value theirs = get(namespace_, rank, key.c_str());
    if (!theirs) throw Error("rank {} has ended early.", rank);
    all.emplace_back(theirs->data.bo.bytes + 1, theirs->data.bo.size - 1);
  }
  return all;
}

}  // namespace

bool built_with_pmix() { return true; }

std::unique_ptr<Job> join_through_pmix(const Patience& patience) {
  auto job = join_meeting([] { return std::make_unique<PmixClient>(); }, patience);
  job->together([&] { check_rank_variables(job->self().rank, job->self().size, "PMIx"); });
  return job;
}

}  // namespace strain
