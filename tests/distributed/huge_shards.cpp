// A rank that checks collectives on shards above 2 GiB, which are too much for `strain selftest`.
#include "runtime/error.h"
#include "tests/distributed/rank_main.h"
#include "trainer/selftest/collective_case.h"

int main() {
  using namespace strain;
  return test::rank_main({}, [](Job& job) {
    const auto device = open_host_device();
    const auto ranks = connect(job, *device);
    std::string fault;
    selftest::CollectiveCase huge{*device, *ranks, fault, DType::kBf16, (int64_t{1} << 30) + 4099, 4099};
    huge.reduce_scatter_in_place();
    huge.all_gather();
    job.together([&] {
      if (!fault.empty()) throw Error("{}.", fault);
    });
  });
}
