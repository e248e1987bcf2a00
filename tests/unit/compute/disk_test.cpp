#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <random>

#include "runtime/disk/scratch_file.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"

namespace strain::test {
namespace {

struct alignas(ScratchFile::kBlockBytes) Block {
  std::array<uint64_t, ScratchFile::kBlockBytes / 8> words;
  bool operator==(const Block&) const = default;
};

// This needs more requests than the queue's depth, and the last request is a partial one.
constexpr int64_t kBlocks = 5001;
constexpr int64_t kBytes = kBlocks * ScratchFile::kBlockBytes;

void check_round_trip(ScratchFile& file) {
  std::vector<Block> first(kBlocks), second(kBlocks), found(kBlocks);
  std::mt19937_64 random(1);
  for (auto* blocks : {&first, &second}) {
    for (Block& block : *blocks) block.words.front() = block.words.back() = random();
  }
  file.write(kBytes, as_writable_bytes(std::span(second)));
  file.write(0, as_writable_bytes(std::span(first)));
  file.read(0, as_writable_bytes(std::span(found)));
  CHECK((found == first));
  file.read(kBytes, as_writable_bytes(std::span(found)));
  CHECK((found == second));
  CHECK_THROWS_WITH(file.read(2 * kBytes, as_writable_bytes(std::span(found))),
                    has("cannot read for NVMe offload"));
}

// Makes io_uring_setup fail for the rest of this process, as a container runtime's seccomp filter would.
void refuse_io_uring() {
  std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 0, 1),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0) {
    skip("this kernel has no system call filters");
  }
}

}  // namespace

TEST_CASE("A scratch file reads back what was written through io_uring, and is not visible in its folder") {
  if (!make_uring_queue()) skip("io_uring is not available");
  const ScratchDir dir;
  ScratchFile file(dir / "made/on/demand", 2 * kBytes);
  CHECK(std::filesystem::is_empty(dir / "made/on/demand"));
  check_round_trip(file);
}

TEST_CASE("Without io_uring a scratch file still works, and reports the fallback") {
  refuse_io_uring();
  const ScratchDir dir;
  ScratchFile file(dir.path(), 2 * kBytes);
  REQUIRE_FALSE(file.fallbacks().empty());
  CHECK_THAT(file.fallbacks().back(), has("io_uring is not available"));
  check_round_trip(file);
}

TEST_CASE("An NVMe folder that cannot be created or has no space is refused at the start") {
  const ScratchDir dir;
  const std::string below_a_file = dir.write("file", "") + "/nvme";
  CHECK_THROWS_WITH(ScratchFile(below_a_file, kBytes), has(below_a_file + ": cannot make the folder"));
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{kBytes / 2, kBytes / 2};
  REQUIRE(setrlimit(RLIMIT_FSIZE, &limit) == 0);
  CHECK_THROWS_WITH(ScratchFile(dir.path(), kBytes), has("cannot reserve 20 MiB") && has("nvme_path"));
}

}  // namespace strain::test
