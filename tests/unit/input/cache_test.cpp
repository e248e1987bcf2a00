#include <sched.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <future>
#include <set>
#include <thread>

#include "tests/support/catch.h"
#include "tests/unit/input/sample.h"
#include "trainer/data/cache/token_cache.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

struct Cached : Sample {
  Cached() : Sample(kT5, {&summarization_task()}) {}

  std::vector<fs::path> entries(const std::string& folder = "cache") const {
    return {fs::directory_iterator(dir / folder), fs::directory_iterator()};
  }

  const std::string rows = "text,gist\none,two\nthree,\n";
};

TEST_CASE_METHOD(Cached, "the cache and its notes are reused after the data file has moved") {
  load(rows, "a.csv");
  const std::string built = serial;
  const Strings first_notes = notes;
  REQUIRE(first_notes.size() == 2);
  fs::rename(dir / "cache", dir / "moved");
  flags.cache_folder = dir / "moved";
  const auto data = load(rows, "elsewhere/b.csv");
  CHECK(serial == built);
  CHECK(notes == first_notes);
  CHECK(tokenizer.decode(data->example(0, 0).target) == "two");
  CHECK(data->length_stats().longest.source == 2);
  CHECK(entries("moved").size() == 1);
}

TEST_CASE_METHOD(Cached,
                 "the cache knows the lines of the longest examples, also after the data file has moved") {
  const std::string bytes = "text,gist\na,a\nleft out,\na a a a,a\na a,a a a\na a a a,a\n";
  load(bytes, "a.csv");
  const auto data = load(bytes, "b.csv");
  CHECK_THAT(data->place(1), has("b.csv, line 4"));
  CHECK_THAT(data->place(2), has("b.csv, line 5"));
  CHECK_THAT(data->place(3), has("b.csv, example 4"));
}

TEST_CASE_METHOD(Cached,
                 "whatever changes the examples changes the key, and only they affect the fingerprint") {
  std::string bytes = "text,gist,other\n";
  for (const char* word : {"one", "two", "six"}) bytes += std::string(word) + " b c,d e f,g\n";
  std::set<std::string> fingerprints;
  size_t count = 0;
  const auto expect_new = [&] {
    load(bytes, "a.csv");
    fingerprints.insert(fingerprint);
    CHECK(fingerprints.size() == ++count);
  };
  expect_new();
  for (const auto& change : std::vector<std::function<void()>>{
           [&] { bytes.replace(bytes.find("one"), 3, "four"); },
           [&] { recipe.source_prefix = "so "; },
           [&] { recipe.max_source_length = 3; },
           [&] { recipe.max_target_length = 3; },
           [&] { recipe.summary_column = "other"; },
           [&] { selection.held_out_percent = 34; },
           [&] { selection.max_samples = 1; },
           [&] { selection.is_held_out = true; },
           [&] { recipe.text_column = "gist"; },
       }) {
    change();
    expect_new();
  }
  load(R"({"gist": "d e f", "other": "g"} {"gist": "", "other": ""})");
  CHECK(fingerprints.contains(fingerprint));

  Sample other(kBert, recipe);
  other.flags.cache_folder = dir / "cache";
  other.selection = selection;
  other.limits = limits;
  other.load();
  CHECK(other.fingerprint != fingerprint);
}

TEST_CASE_METHOD(Cached, "a cache file with any byte changed or missing is built again") {
  load(rows, "a.csv");
  const std::string name = "cache" / entries().at(0).filename();
  const std::string sound = contents(dir / name);
  const std::string expected = fingerprint;
  for (size_t at = 0; at < sound.size(); at += 7) {
    std::string flipped = sound;
    flipped[at] ^= 0x40;
    for (const std::string& bytes : {flipped, sound.substr(0, at)}) {
      dir.write(name, bytes);
      REQUIRE(tokenizer.decode(load()->example(0, 0).source) == "one");
      REQUIRE(fingerprint == expected);
      REQUIRE(said == Strings{dir / name + " is damaged, so the data is tokenized again"});
    }
  }
  load();
  CHECK(said.empty());
}

TEST_CASE_METHOD(Cached,
                 "a cache file that is cut or overwritten while in use is named, and gives no wrong token") {
  const auto data = load("text,gist\none,two\nsix,ten\n", "a.csv");
  const std::string name = "cache" / entries().at(0).filename();
  const std::string sound = contents(dir / name);
  const auto read_all = [&] {
    for (int64_t record = 0; record < data->size(); ++record) data->example(record, 0);
  };
  const std::string message = dir / name + ": the token cache is damaged. Run again, which rebuilds it.";
  const size_t used_bytes = kTokenMagic.size() + 2 * (4 * sizeof(int32_t) + sizeof(TokenEntry));
  for (size_t at = kTokenMagic.size(); at < used_bytes; ++at) {
    std::string flipped = sound;
    flipped[at] ^= 1;
    for (const std::string& bytes : {flipped, sound.substr(0, at), std::string(sound.size(), '\0')}) {
      dir.write(name, bytes);
      REQUIRE_THROWS_WITH(read_all(), message);
    }
  }
  dir.write(name, "");
  CHECK_THROWS_WITH(data->extent(0), message);

  flags.cache_folder = dir / "other";
  load("text,gist\nten,six\ntwo,one\n", "a.csv");
  dir.write(name, contents(entries("other").at(0)));
  CHECK_THROWS_WITH(read_all(), message);
  dir.write(name, sound);
  CHECK(tokenizer.decode(data->example(1, 0).target) == "ten");
}

TEST_CASE_METHOD(Cached, "overwriting replaces a wrong file, but leaves an equal one to its readers") {
  load("text,gist\nsix,ten\n", "a.csv");
  const fs::path wrong = entries().at(0);
  load(rows, "a.csv");
  const std::string right = fingerprint;
  for (const fs::path& entry : entries()) {
    if (entry != wrong) fs::rename(wrong, entry);
  }
  load();
  REQUIRE(fingerprint != right);
  flags.overwrite_cache = true;
  load();
  CHECK(fingerprint == right);
  const std::string rebuilt = serial;
  load();
  CHECK(serial == rebuilt);
  CHECK(entries().size() == 1);
}

TEST_CASE_METHOD(ScratchDir, "jobs that build the same file at once all end up with one") {
  std::atomic<int> writing = 0;
  const auto job = [&] {
    return TokenCache(path(), true)
        .build("key", Audience(),
               [&](TokenWriter& writer) {
                 writer.append({{1, 2}, {3}}, 1);
                 for (++writing; writing < 4;) std::this_thread::sleep_for(1ms);
                 return std::vector<DataNote>();
               })
        ->serial();
  };
  std::vector<std::future<std::string>> jobs(4);
  for (auto& each : jobs) each = std::async(std::launch::async, job);
  std::set<std::string> serials;
  for (auto& each : jobs) serials.insert(each.get());
  CHECK(serials == std::set{TokenFile(*this / "key.tokens").serial()});
  CHECK(std::distance(fs::directory_iterator(path()), {}) == 1);
}

TEST_CASE_METHOD(Cached, "a failed build leaves nothing, and a killed one's files are removed after a day") {
  for (const char* name : {"cache/old.tokens.1.partial", "cache/theirs.partial"}) {
    fs::last_write_time(dir.write(name, ""), fs::file_time_type::clock::now() - 25h);
  }
  dir.write("cache/new.tokens.1.partial", "");
  CHECK_THROWS_WITH(load(rows + "broken\n", "a.csv"), has("the row has 1 field"));
  const std::vector<fs::path> left = entries();
  CHECK(std::set(left.begin(), left.end()) ==
        std::set<fs::path>{dir / "cache/new.tokens.1.partial", dir / "cache/theirs.partial"});
}

TEST_CASE_METHOD(Cached, "an unwritable default cache falls back to TMPDIR, and a chosen one is an error") {
  dir.write("cache", "a file is in the way, also of root");
  const char* before = std::getenv("TMPDIR");
  const std::string temporary = before ? before : "/tmp";
  setenv("TMPDIR", dir.path().c_str(), 1);
  load(rows, "a.csv");
  const std::string built = serial;
  CHECK(said.size() == 1);
  CHECK_THAT(said.at(0), has("cannot write the token cache") && has("so it is in " + dir / "strain-tokens-"));
  load();
  CHECK(serial == built);
  flags.cache_folder = dir / "cache";
  CHECK_THROWS_WITH(load(), has("cannot write the token cache") && has("Set --data_cache_dir"));
  setenv("TMPDIR", temporary.c_str(), 1);
}

TEST_CASE_METHOD(ScratchDir, "a large file's digest is remembered until the file is touched") {
  const auto save = [&](const std::string& head) {
    fs::resize_file(write("big", head), 32 << 20);
    fs::last_write_time(*this / "big",
                        std::chrono::file_clock::from_sys(std::chrono::sys_seconds(1'000'000'000s)));
  };
  TokenCache cache(*this / "cache", true);
  save("a");
  const std::string first = cache.content_digest(*this / "big");
  const fs::path memo = fs::directory_iterator(*this / "cache")->path();
  write("cache/" + memo.filename().string(), std::string(32, '0'));
  CHECK(cache.content_digest(*this / "big") == std::string(32, '0'));
  std::this_thread::sleep_for(20ms);  // a tick of the file system's clock
  save("b");
  CHECK(cache.content_digest(*this / "big") != std::string(32, '0'));
  CHECK(cache.content_digest(*this / "big") != first);
}

TEST_CASE("memory does not grow with the data, while it is tokenized or when all of it is drawn") {
  Sample sample(kGpt2, {.task = &clm_task(), .max_seq_length = 4});
  sample.flags.workers = 2;
  const std::string piece = gzipped(prose(20'000));
  const auto peak_kib = [&](int pieces) {
    std::string bytes;
    for (int i = 0; i < pieces; ++i) bytes += piece;
    const auto data = sample.load(bytes, "a.txt.gz");
    for (int64_t record = 0; record < data->size(); ++record) data->example(record, 0);
    const std::string status = contents("/proc/self/status");
    return std::stol(status.substr(status.find("VmHWM:") + 6));
  };
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak left by loading the tokenizer
  const int64_t small = peak_kib(2);
  const int64_t large = peak_kib(30);
  uintmax_t cached_bytes = 0;
  for (const auto& entry : fs::directory_iterator(sample.dir / "cache")) cached_bytes += entry.file_size();
  REQUIRE(cached_bytes > 48 << 20);
  CHECK(large - small < 16 << 10);
}

TEST_CASE("workers use the cores of the node's other ranks, and hold few pieces at a time") {
  const std::string all = own_cores();
  const int64_t cores = Workers().threads();
  if (cores < 2) skip("it needs two cores");
  std::async(std::launch::async, [&] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    CHECK(Workers().threads() == 1);
    CHECK(Workers({&all, 1}, 1).threads() == 1);
    const Workers workers({&all, 1});
    CHECK(workers.threads() == cores);

    std::atomic<int64_t> issued = 0, finished = 0;
    std::atomic<bool> is_sound = true;
    workers.run([&]() -> Workers::Piece {
      if (issued - finished >= 2 * cores) is_sound = false;
      return [&, ticket = issued++] {
        // The first piece waits for the second, so they must run at the same time.
        while (ticket == 0 && issued < 2) std::this_thread::sleep_for(1ms);
        if (ticket % 50 == 0) std::this_thread::sleep_for(5ms);
        if (own_cores() != all) is_sound = false;
        return [&, ticket] {
          if (finished++ != ticket) is_sound = false;
          return ticket < 499;
        };
      };
    });
    CHECK(is_sound);
    CHECK(finished == 500);
    CHECK(own_cores() != all);
  }).get();
}

}  // namespace
}  // namespace strain::test
