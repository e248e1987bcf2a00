// A rank that checks collectives on shards above 2 GiB, which are too much for `strain selftest`.
#include "runtime/error.h"
#include "tests/distributed/rank_main.h"
#include "trainer/selftest/checks.h"

int main() {
  using namespace strain;
  return test::rank_main({}, [](Job& job) {
    const auto device = open_host_device();
    const selftest::Finding finding = selftest::check_huge_shards(*device, *connect(job, *device));
    job.together([&] {
      if (!finding.holds) throw Error("{}.", finding.detail);
    });
  });
}
