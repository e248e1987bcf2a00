#include "trainer/run/saving/disk_space.h"

#include "tests/support/catch.h"

namespace strain::test {
namespace {

constexpr int64_t kGiB = int64_t{1} << 30;

// A checkpoint takes 3 GiB, and the model 1 GiB.
std::optional<std::string> check_space(int64_t saves, int64_t free_gib, const CheckpointFlags& flags = {},
                                       int64_t kept = 0) {
  return check_disk_space("out", {3 * kGiB, kGiB, saves}, {free_gib * kGiB, kept}, flags);
}

TEST_CASE("the disk must hold every checkpoint and the model, and the refusal names a limit that fits") {
  CHECK_FALSE(check_space(5, 16));
  CHECK_THROWS_WITH(check_space(5, 15), has("5 checkpoints") && has("--save_total_limit 3."));
  CHECK_FALSE(check_space(5, 15, {.save_total_limit = 3}));
  CHECK_THROWS_WITH(check_space(5, 6), has("another --output_dir"));
  CHECK_FALSE(check_space(0, 1));
  CHECK_THROWS_WITH(check_space(0, 0), has("another --output_dir"));
}

TEST_CASE("with a limit, the disk must hold one checkpoint more than it, counting those that are there") {
  const CheckpointFlags two{.save_total_limit = 2};
  CHECK_FALSE(check_space(50, 10, two));
  CHECK_THROWS_WITH(check_space(50, 9, two), has("3 checkpoints"));
  CHECK_FALSE(check_space(50, 4, two, /*kept=*/2));
  CHECK_THROWS_WITH(check_space(50, 3, two, /*kept=*/2), has("1 checkpoint of"));
}

TEST_CASE("a disk that fills only after a hundred checkpoints gives a warning") {
  CHECK_THAT(check_space(1000, 301).value_or(""), has("warning: out: 1000 checkpoints"));
  CHECK_THROWS(check_space(1000, 300));
}

}  // namespace
}  // namespace strain::test
