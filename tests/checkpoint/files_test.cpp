// Tests manifests, checksums, pruning and the folder's lock, without running the trainer.
#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <random>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "trainer/checkpoint/catalog.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/checkpoint/folder_lock.h"
#include "trainer/checkpoint/housekeeping.h"
#include "trainer/checkpoint/pruner.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Steps = std::vector<int64_t>;

void ignore(std::string_view /*note*/) {}

StoredFile listed(const std::string& name, const std::string& bytes) {
  return join_pieces(name, std::ssize(bytes), pieces_of(0, std::as_bytes(std::span(bytes))));
}

fs::path make_checkpoint(const ScratchDir& output, int64_t step, const std::string& weights = "weights") {
  const std::string name = checkpoint_name(step);
  output.write(name + "/model", weights);
  output.write(name + "/optimizer/moments", "moments");
  Manifest manifest{.files = {listed("model", weights), listed("optimizer/moments", "moments")}};
  manifest.run.totals = {.steps = step, .loss_sum = 0.1 + 0.2};
  manifest.run.compared_settings = {{"data", "digest", "not UTF-8: \xff"}};
  write_manifest(output / name, manifest);
  return output / name;
}

std::string random_bytes(int64_t count) {
  std::string bytes(count, 0);
  std::mt19937 random(1);
  for (int64_t at = 0; at < count; at += 97) bytes[at] = static_cast<char>(random());
  return bytes;
}

TEST_CASE("checksums are CRC-32, however a file was split among its writers") {
  CHECK(checksum("123456789") == 0xcbf43926);
  const std::string bytes = random_bytes(2 * kChunkBytes + 5);
  const std::string_view whole = bytes;
  const std::vector<uint32_t> expected{checksum(whole.substr(0, kChunkBytes)),
                                       checksum(whole.substr(kChunkBytes, kChunkBytes)),
                                       checksum(whole.substr(2 * kChunkBytes))};
  std::vector<Piece> pieces;
  int64_t end = std::ssize(bytes);
  for (const int64_t begin : Steps{2 * kChunkBytes + 1, kChunkBytes - 3, 8, 0}) {
    for (const Piece& piece : pieces_of(begin, std::as_bytes(std::span(whole.substr(begin, end - begin)))))
      pieces.push_back(piece);
    end = begin;
  }
  CHECK(join_pieces("file", std::ssize(bytes), pieces).checksums == expected);
  pieces.erase(pieces.begin() + 2);
  CHECK_THROWS_WITH(join_pieces("file", std::ssize(bytes), pieces), has("not written exactly once"));
}

TEST_CASE("when several ranks share the verification, exactly one finds a flipped bit") {
  const ScratchDir output;
  std::string weights = random_bytes(2 * kChunkBytes + 5);
  const fs::path folder = make_checkpoint(output, 1, weights);
  REQUIRE_FALSE(inspect_checkpoint(folder).damage);
  weights[kChunkBytes + 7] ^= 1;
  output.write("checkpoint-1/model", weights);
  CHECK_FALSE(inspect_checkpoint(folder, 0, 3).damage);
  CHECK_THAT(inspect_checkpoint(folder, 1, 3).damage.value_or(""), has("model: bytes 16777216 to 33554432"));
  CHECK_FALSE(inspect_checkpoint(folder, 2, 3).damage);
}

TEST_CASE(
    "a manifest keeps its numbers exactly, survives CRLF line endings, and detects any changed character") {
  const ScratchDir output;
  const fs::path folder = make_checkpoint(output, 7);
  const std::string text = contents(folder / kManifestFile);
  std::string windows = "\xef\xbb\xbf";
  for (const char letter : text) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  output.write("checkpoint-7/manifest.json", windows);
  CHECK(read_manifest(folder).run.totals.loss_sum == 0.1 + 0.2);

  for (size_t at = 0; at < text.size(); ++at) {
    if (std::isspace(static_cast<unsigned char>(text[at])) != 0) continue;
    std::string changed = text;
    changed[at] ^= 1;
    output.write("checkpoint-7/manifest.json", changed);
    CAPTURE(changed);
    REQUIRE(inspect_checkpoint(folder).damage);
  }
}

TEST_CASE("a newer format is refused, and not skipped as damaged") {
  const ScratchDir output;
  make_checkpoint(output, 1);
  output.write("checkpoint-2/manifest.json", R"({"format": 2})");
  CHECK_THROWS_WITH(newest_intact_checkpoint(output.path(), ignore), has("format 2") && has("Upgrade"));
}

TEST_CASE("a manifest cannot name a file outside its checkpoint") {
  const ScratchDir output;
  const std::string outside = output.write("outside", "mine");
  for (const std::string& name :
       {std::string("../outside"), std::string("optimizer/../../outside"), outside}) {
    const fs::path folder = make_checkpoint(output, 1);
    write_manifest(folder, {.files = {listed(name, "mine")}});
    CHECK_THROWS_WITH(read_manifest(folder), has("is not a file of a checkpoint"));
    CHECK_FALSE(remove_checkpoint(folder));
    CHECK(fs::exists(outside));
  }
}

TEST_CASE("a manifest with an impossible batch size is refused") {
  const ScratchDir output;
  Manifest manifest;
  manifest.run.batch = {.micro_size = 1, .global_size = int64_t{1} << 32};
  write_manifest(output.path(), manifest);
  CHECK_THROWS_WITH(read_manifest(output.path()), has("train_batch_size is above"));
}

TEST_CASE("a manifest keeps the run's plan, may lack one, and is refused with an impossible one") {
  const ScratchDir output;
  Manifest manifest;
  const auto read_back = [&] {
    write_manifest(output.path(), manifest);
    return read_manifest(output.path()).run.plan;
  };
  CHECK_FALSE(read_back());
  for (const std::optional<int> shard_size : {std::optional(8), std::optional<int>()}) {
    manifest.run.plan = {
        16, 8, true, {"zero_stage"}, {3, shard_size, Offload::kNvme, Offload::kCpu, 5, true}};
    CHECK(read_back() == manifest.run.plan);
  }
  manifest.run.plan->choice.shard_size = 5;
  CHECK_THROWS_WITH(read_back(), has("its plan is not a valid one"));
}

TEST_CASE("the newest intact checkpoint is found by step, skipping damaged and foreign folders") {
  const ScratchDir output;
  CHECK_FALSE(newest_intact_checkpoint(output.path(), ignore));
  for (const int64_t step : {9, 10, 11, 12, 13, 14, 15}) make_checkpoint(output, step);
  output.write("checkpoint-11/model", "weight");
  fs::remove(output / "checkpoint-12/optimizer/moments");
  fs::remove(output / "checkpoint-13/manifest.json");
  fs::rename(output / "checkpoint-14", output / "checkpoint-140");
  fs::rename(output / "checkpoint-15", output / "checkpoint-015");
  output.write("checkpoint-99/notes.txt", "");
  output.write("checkpoint-98", "");
  std::vector<std::string> notes;
  const auto found =
      newest_intact_checkpoint(output.path(), [&](std::string_view note) { notes.emplace_back(note); });
  CHECK(found.value().folder == output / "checkpoint-10");
  REQUIRE(notes.size() == 4);
  CHECK_THAT(notes[0], has("checkpoint-140") && has("step 14"));
  CHECK_THAT(notes[1], has("checkpoint-13/manifest.json"));
  CHECK_THAT(notes[2], has("checkpoint-12/optimizer/moments"));
  CHECK_THAT(notes[3], has("checkpoint-11/model: it has 6 bytes, but was saved with 7"));
}

TEST_CASE("pruning keeps the newest checkpoints, and every file that strain did not write") {
  const ScratchDir output, elsewhere;
  for (const int64_t step : {1, 2, 3, 4, 7, 8, 9}) make_checkpoint(output, step);
  output.write("checkpoint-2/scores.txt", "mine");
  output.write("checkpoint-3/optimizer/plot.png", "mine");
  output.write("checkpoint-4/manifest.json", "{");
  output.write("checkpoint-5/model", "mine");
  output.write("tmp-checkpoint-5/model", "mine");
  fs::create_directory_symlink(make_checkpoint(elsewhere, 6), output / "checkpoint-6");
  output.write("checkpoint-7/model", "edited!");
  fs::last_write_time(output / "checkpoint-7/model", fs::file_time_type::clock::now() + 1s);
  Pruner(output.path(), 2).prune(9);
  remove_leftovers(output.path());
  CHECK(checkpoint_steps(output.path()) == Steps{9, 8, 6, 4});
  for (const char* name : {"checkpoint-2/scores.txt", "removing-checkpoint-3/optimizer/plot.png",
                           "checkpoint-5/model", "tmp-checkpoint-5/model"})
    CHECK(contents(output / name) == "mine");
  CHECK_FALSE(fs::exists(output / "checkpoint-2/model"));
  CHECK_FALSE(fs::exists(output / "checkpoint-1"));
  CHECK(contents(output / "checkpoint-7/model") == "edited!");
  Pruner(output.path(), 1).prune(9);
  CHECK_FALSE(inspect_checkpoint(output / "checkpoint-9").damage);
  CHECK_FALSE(inspect_checkpoint(elsewhere / "checkpoint-6").damage);
}

TEST_CASE("pruning does not read a checkpoint's manifest again once it has counted it") {
  const ScratchDir output;
  Pruner pruner(output.path(), 5);
  for (int64_t step = 1; step <= 6; ++step) {
    make_checkpoint(output, step);
    pruner.prune(step);
  }
  make_checkpoint(output, 7);
  const int watch = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  for (const int64_t step : {3, 4, 5})
    inotify_add_watch(watch, (output / checkpoint_name(step)).c_str(), IN_OPEN);
  pruner.prune(7);
  std::array<char, 4096> events{};
  CHECK(read(watch, events.data(), events.size()) == -1);
  CHECK(checkpoint_steps(output.path()) == Steps{7, 6, 5, 4, 3});
  read_manifest(output / "checkpoint-4");
  CHECK(read(watch, events.data(), events.size()) > 0);
  close(watch);
}

TEST_CASE("what an interrupted save or removal left is removed") {
  const ScratchDir output;
  fs::rename(make_checkpoint(output, 1), output / "removing-checkpoint-1");
  fs::remove(output / "removing-checkpoint-1/model");
  const fs::path staging = staging_folder(output.path(), 2, "0123456789abcdef");
  fs::rename(make_checkpoint(output, 2), staging);
  fs::create_directory(receipts_folder(staging));
  CHECK(reclaimable_bytes(output.path()) > 0);
  remove_leftovers(output.path());
  CHECK(fs::is_empty(output.path()));
}

TEST_CASE("when several jobs start at once, exactly one gets the folder's lock") {
  const ScratchDir output;
  std::vector<std::future<std::unique_ptr<FolderLock>>> attempts(6);
  for (auto& attempt : attempts) {
    attempt = std::async(std::launch::async, [&]() -> std::unique_ptr<FolderLock> {
      try {
        return std::make_unique<FolderLock>(output.path(), ignore, 15s);
      } catch (const Error&) {
        return nullptr;
      }
    });
  }
  std::vector<std::unique_ptr<FolderLock>> locks(attempts.size());
  std::ranges::transform(attempts, locks.begin(), [](auto& attempt) { return attempt.get(); });
  CHECK(std::count(locks.begin(), locks.end(), nullptr) == 5);
  locks.clear();
  CHECK(fs::is_empty(output.path()));
}

TEST_CASE("a dead node's lock goes stale, and at once if an earlier start of the same job left it") {
  const ScratchDir output;
  const auto leave = [&] {
    output.write(".strain-guard-0123456789abcdef", R"(1 000000000007 "node9" "42" 0 "another boot" 1)");
  };
  std::string note;
  leave();
  CHECK_NOTHROW(FolderLock(
      output.path(), [&](const std::string& text) { note = text; }, 2s));
  CHECK_THAT(note, has("job 42 on node9"));

  leave();
  setenv("SLURM_JOB_ID", "42", 1);
  setenv("SLURM_RESTART_COUNT", "1", 1);
  CHECK_NOTHROW(FolderLock(output.path(), ignore, 1h));
  unsetenv("SLURM_JOB_ID");
  unsetenv("SLURM_RESTART_COUNT");
  CHECK(fs::is_empty(output.path()));
}

TEST_CASE("a restarted step takes the lock of an earlier attempt at once, but waits for any other") {
  const ScratchDir output;
  const auto waits_for = [&](const std::string& attempt, std::chrono::seconds stale_after) {
    output.write(".strain-guard-0123456789abcdef",
                 R"(1 000000000007 "node9" "42" 0 "another boot" 1 )" + attempt);
    bool waited = false;
    const FolderLock lock(
        output.path(), [&](const std::string&) { waited = true; }, stale_after);
    return waited;
  };
  setenv("STRAIN_RESTART_ID", "ours", 1);
  setenv("STRAIN_RESTART_COUNT", "1", 1);
  CHECK_FALSE(waits_for(R"("ours" 0)", 1h));
  CHECK(waits_for(R"("theirs" 0)", 2s));
  const FolderLock lock(output.path(), ignore);
  CHECK_THAT(contents(lock.file()), has(" \"ours\" 1\n"));
  unsetenv("STRAIN_RESTART_ID");
  unsetenv("STRAIN_RESTART_COUNT");
}

TEST_CASE("a suspended job finds that it has lost the lock, and a killed one is not waited for") {
  const ScratchDir output;
  const int signal = GENERATE(SIGSTOP, SIGKILL);
  const pid_t holder = fork();
  if (holder == 0) {
    const FolderLock folder_lock(output.path(), ignore);
    raise(signal);
    try {
      folder_lock.check();
    } catch (const Error&) {
      _exit(0);
    }
    _exit(1);
  }
  int status = 0;
  waitpid(holder, &status, WUNTRACED);
  const FolderLock successor(output.path(), ignore, signal == SIGSTOP ? 500ms : 1h);
  if (signal == SIGSTOP) {
    kill(holder, SIGCONT);
    waitpid(holder, &status, 0);
    CHECK(status == 0);
  }
  CHECK_NOTHROW(successor.check());
}

}  // namespace
}  // namespace strain::test
