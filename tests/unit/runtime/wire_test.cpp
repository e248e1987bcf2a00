// tests/distributed/exchange_test.cpp runs the same functions on several ranks.
#include "runtime/wire.h"

#include <array>

#include "runtime/job.h"
#include "tests/support/catch.h"

namespace strain::test {

TEST_CASE("a value is the same after its conversion to bytes and back") {
  const auto check = []<class Value>(const Value& value) {
    CHECK(from_wire<Value>(to_wire(value)) == value);
  };
  check(int64_t{-1} << 40);
  check(std::string());
  check(std::string("a\0b", 3));
  check(std::vector<double>());
  check(std::vector{0.5, -2.0});
  check(std::array{1, 2, 3});
}

TEST_CASE("in a single-rank job the typed exchanges return the rank's own value") {
  const auto job = single_rank_job();
  CHECK(job->gather(7) == std::vector{7});
  CHECK(job->broadcast(std::string("text")) == "text");
  CHECK(job->all_of(true));
  CHECK_FALSE(job->all_of(false));
  CHECK(job->any_of(true));
  CHECK_FALSE(job->any_of(false));
  CHECK(job->ask_first_rank([] { return std::vector{1, 2}; }) == std::vector{1, 2});
  CHECK(*job->make_together([] { return std::make_unique<int>(7); }) == 7);
}

}  // namespace strain::test
