// Tests who can read the files of the token cache.
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <set>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/cache/token_cache.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Modes = std::multiset<mode_t>;

constexpr uid_t kStranger = 54321;

Modes modes_in(const fs::path& folder) {
  Modes modes;
  for (const auto& entry : fs::directory_iterator(folder)) {
    modes.insert(static_cast<mode_t>(entry.status().permissions()));
  }
  return modes;
}

// Gives kStranger `rights`, and everyone else all rights. The layout is that of linux/posix_acl_xattr.h.
void set_acl(const std::string& path, const char* attribute, uint32_t rights) {
  constexpr uint32_t kAll = 7 << 16, kNoId = UINT32_MAX;
  const std::array<uint32_t, 11> acl{2,     kAll | 0x01, kNoId, rights << 16 | 0x02, kStranger, kAll | 0x04,
                                     kNoId, kAll | 0x10, kNoId, kAll | 0x20,         kNoId};
  if (setxattr(path.c_str(), attribute, acl.data(), sizeof acl, 0) != 0)
    skip("it needs access control lists");
}

struct Sources : Sample {
  Sources() : Sample(kT5, {&summarization_task()}) {
    for (fs::path above = dir.path().parent_path(); above != "/"; above = above.parent_path()) {
      if ((fs::status(above).permissions() & fs::perms::others_exec) == fs::perms::none)
        skip("it needs a temporary folder that everyone can enter");
    }
    umask(022);
    chmod(dir.path().c_str(), 0755);
    selection.files = {dir.write("one/a.csv", "text,gist\none,two\n"),
                       dir.write("b.csv", "text,gist\nsix,ten\n")};
  }

  // Returns the mode of the token file if it is built while `name` has `mode`.
  mode_t built_with(const char* name, mode_t mode) {
    const fs::perms before = fs::status(dir / name).permissions();
    chmod((dir / name).c_str(), mode);
    const mode_t built = build();
    fs::permissions(dir / name, before);
    return built;
  }

  mode_t build() {
    load();
    const Modes modes = modes_in(dir / "cache");
    REQUIRE(modes.size() == 1);
    fs::remove(fs::directory_iterator(dir / "cache")->path());
    return *modes.begin();
  }
};

TEST_CASE_METHOD(Sources, "a token file is no more readable than any of its sources and their folders") {
  CHECK(build() == 0644);
  for (const char* file : {"one/a.csv", "b.csv"}) {
    CHECK(built_with(file, 0600) == 0600);
    CHECK(built_with(file, 0640) == 0640);
    CHECK(built_with(file, 0604) == 0600);
  }
  CHECK(built_with("one", 0711) == 0644);
  CHECK(built_with("one", 0754) == 0640);
  CHECK(built_with("one", 0744) == 0600);
  fs::create_symlink("one/a.csv", dir / "link.csv");
  selection.files = {dir / "link.csv"};
  CHECK(built_with("one", 0700) == 0600);
  umask(077);
  CHECK(build() == 0600);
  CHECK(built_with("one", 0750) == 0600);
  umask(022);
}

TEST_CASE_METHOD(Sources, "a token file is readable by its group only if its sources have the same group") {
  if (chown((dir / "b.csv").c_str(), geteuid(), kStranger) != 0) skip("it needs root");
  CHECK(built_with("b.csv", 0640) == 0600);
  REQUIRE(chown((dir / "cache").c_str(), geteuid(), kStranger) == 0);
  chmod((dir / "cache").c_str(), 02755);
  CHECK(built_with("b.csv", 0640) == 0640);
  chmod((dir / "one").c_str(), 0750);
  CHECK(built_with("b.csv", 0640) == 0600);
}

TEST_CASE_METHOD(Sources, "no access control list lets anyone read more in the cache than in the sources") {
  fs::create_directory(dir / "cache");
  set_acl(dir / "cache", "system.posix_acl_default", 7);
  CHECK(built_with("b.csv", 0640) == 0600);
  set_acl(dir / "one", "system.posix_acl_access", 0);
  CHECK(build() == 0600);
}

TEST_CASE_METHOD(Sources, "cache files whose permissions are too wide are restricted") {
  load();
  const std::string built = serial;
  const std::string old = "cache/" + std::string(32, '0');
  dir.write(old + ".tokens", "strain tokens 1\nof other data");
  dir.write(old + ".tokens.12345678.partial", "strain tokens 1\n");
  dir.write(old + ".digest", std::string(32, '1'));
  dir.write("cache/notes.tokens", "a file of the user's");
  chmod((dir / "b.csv").c_str(), 0600);
  load();
  CHECK(serial == built);
  CHECK(modes_in(dir / "cache") == Modes{0600, 0600, 0600, 0600, 0644});
}

TEST_CASE_METHOD(ScratchDir, "the cache's temporary files and digests are private from the start") {
  umask(022);
  fs::resize_file(write("big", ""), 32 << 20);
  fs::last_write_time(*this / "big", fs::file_time_type::clock::now() - std::chrono::hours(1));
  TokenCache cache(*this / "cache", true);
  cache.content_digest(*this / "big");
  cache.build("key", Audience(), [&](TokenWriter& /*writer*/) {
    CHECK(modes_in(*this / "cache") == Modes{0600, 0600, 0600});
    return std::vector<DataNote>();
  });
}

TEST_CASE_METHOD(Sources, "users who share a cache folder reuse what they can read, and replace nothing") {
  if (geteuid() != 0) skip("it needs root");
  const std::string folder = dir / "cache";
  fs::create_directory(folder);
  chmod(folder.c_str(), GENERATE(0777, 01777));
  const auto serial_for = [&](uid_t user, const std::string& key, const Audience& audience) {
    // The saved user id stays root's, so that the test can switch back.
    REQUIRE(setresuid(user, user, 0) == 0);
    TokenCache cache(folder, true);
    std::unique_ptr<TokenFile> file = cache.find(key, {}, true);
    if (!file) file = cache.build(key, audience, [](TokenWriter&) { return std::vector<DataNote>(); });
    REQUIRE(setresuid(0, 0, 0) == 0);
    return file->serial();
  };
  CHECK(serial_for(kStranger, "public", Audience::everyone()) ==
        serial_for(kStranger + 1, "public", Audience::everyone()));
  const std::string first = serial_for(kStranger, "private", {});
  const std::string second = serial_for(kStranger + 1, "private", {});
  CHECK(second != first);
  CHECK(serial_for(kStranger, "private", {}) == first);
  CHECK(serial_for(kStranger + 1, "private", {}) == second);
  CHECK(modes_in(folder) == Modes{0600, 0600, 0644});
}

}  // namespace
}  // namespace strain::test
