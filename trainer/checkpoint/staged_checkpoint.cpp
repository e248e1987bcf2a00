#include "trainer/checkpoint/staged_checkpoint.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <sstream>
#include <thread>
#include <utility>

#include "trainer/checkpoint/housekeeping.h"
#include "trainer/formats/safetensors.h"
#include "trainer/io/file.h"
#include "trainer/io/output_file.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr const char* kRemedy =
    "Free some space or raise the quota, and run the same command again: the earlier checkpoints are intact.";

void make_folder(const fs::path& folder, int rank) {
  std::error_code error;
  fs::create_directory(folder, error);
  if (error)
    throw Error("{}: cannot make the folder for shard {}: {}. {}", folder.string(), rank, error.message(),
                kRemedy);
}

// A file that several nodes write to, each in its own ranges. With O_DSYNC, Linux's NFS client sends only the
// bytes that it is given; otherwise it would round them out to whole pages. O_DSYNC also keeps dirty pages
// from piling up against the job's memory limit.
class SharedFile {
 public:
  SharedFile(fs::path path, int rank)
      : path_(std::move(path)),
        rank_(rank),
        descriptor_(open(path_.c_str(), O_WRONLY | O_CREAT | O_DSYNC | O_CLOEXEC, 0666)) {
    if (descriptor_ < 0) fail();
  }
  ~SharedFile() { close(descriptor_); }
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;

  void write_at(int64_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
      const ssize_t count =
          pwrite(descriptor_, bytes.data(), std::min<size_t>(bytes.size(), 4 * kChunkBytes), offset);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) fail();
      bytes = bytes.subspan(count);
      offset += count;
    }
  }

 private:
  [[noreturn]] void fail() const {
    const std::string cause = std::generic_category().message(errno);
    throw Error("{}: cannot write shard {} to it: {}. {}", path_.string(), rank_, cause, kRemedy);
  }

  fs::path path_;
  int rank_;
  int descriptor_;
};

// Removes the padding in place, so that the shard takes one write. Every write waits for the disk, and a
// padded matrix would otherwise need one for each row.
std::span<const float> remove_padding(float* shard, std::span<const ElementRange> element_ranges) {
  if (element_ranges.empty()) return {};
  float* const begin = shard + element_ranges.front().offset;
  float* end = begin;
  for (const ElementRange& range : element_ranges) {
    if (end != shard + range.offset) std::memmove(end, shard + range.offset, range.numel * sizeof(float));
    end += range.numel;
  }
  return {begin, end};
}

StoredFile write_other_weights(const OtherWeights& weights, const fs::path& folder) {
  OutputFile file(folder / kOtherWeightsFile);
  std::vector<Piece> pieces;
  int64_t written = 0;
  weights.stream_file([&](std::span<const std::byte> bytes) {
    file.append(bytes);
    std::ranges::copy(pieces_of(written, bytes), std::back_inserter(pieces));
    written += std::ssize(bytes);
  });
  file.commit();
  return join_pieces(kOtherWeightsFile, written, std::move(pieces));
}

// This lists the folder instead of looking up each name, because an NFS client caches a failed lookup.
int count_receipts(const fs::path& folder) {
  return static_cast<int>(std::count_if(fs::directory_iterator(folder), fs::directory_iterator(),
                                        [](const fs::path& file) { return !file.has_extension(); }));
}

}  // namespace

StagedCheckpoint::StagedCheckpoint(const Layout& layout, fs::path staging, int rank,
                                   std::span<const State> states)
    : layout_(layout), folder_(std::move(staging)), rank_(rank), states_(states) {}

void StagedCheckpoint::write(size_t unit, State state, float* shard) {
  if (receipt_.empty()) {
    make_folder(folder_, rank_);
    if (states_.size() > 1) make_folder(folder_ / kOptimizerFolder, rank_);
  }
  const UnitPlace& place = layout_.units[unit];
  const StateFiles& files = layout_.files[place.files];
  const std::string& name = files.names[index_of(state)];
  const SharedFile file(folder_ / name, rank_);
  const auto put = [&](int64_t offset, std::span<const std::byte> bytes) {
    file.write_at(offset, bytes);
    for (const Piece& piece : pieces_of(offset, bytes))
      receipt_ += fmt::format("{} {} {} {}\n", name, piece.offset, piece.bytes, piece.checksum);
  };
  if (rank_ == 0 && place.is_first) put(0, std::as_bytes(std::span(files.header)));
  put(place.my_offset_bytes, std::as_bytes(remove_padding(shard, place.mine)));
}

void StagedCheckpoint::write_receipt() const {
  make_folder(receipts_folder(folder_), rank_);
  write_file(receipts_folder(folder_) / std::to_string(rank_), receipt_);
}

void StagedCheckpoint::complete(int ranks, const RunState& run, const ModelAssets& model_assets,
                                const std::atomic<bool>& abandoned) const {
  Manifest manifest{run, collect_receipts(ranks, abandoned)};
  // Some file systems lose data when several nodes write to one file. Reading one file back finds that out
  // now, and not at the resume, when the good checkpoints have been pruned.
  const StoredFile& sample = *std::ranges::min_element(manifest.files, {}, &StoredFile::bytes);
  if (const auto damage = ranks > 1 ? find_damage(folder_, {&sample, 1}) : std::nullopt) {
    throw Error(
        "{} This file system does not keep what several nodes write to one file. Give an --output_dir on NFS "
        "or a parallel file system.",
        *damage);
  }
  const auto add = [&](const std::string& name, std::string_view bytes) {
    write_file(folder_ / name, bytes);
    manifest.files.push_back(
        join_pieces(name, std::ssize(bytes), pieces_of(0, std::as_bytes(std::span(bytes)))));
  };
  if (!layout_.other_weights.empty())
    manifest.files.push_back(write_other_weights(layout_.other_weights, folder_));
  if (!layout_.index.empty()) add(kWeightsIndexFile, layout_.index);
  for (const auto& [name, bytes] : model_assets) add(name, bytes);
  if (states_.size() > 1) flush_to_disk(folder_ / kOptimizerFolder);
  write_manifest(folder_, manifest);
}

std::vector<StoredFile> StagedCheckpoint::collect_receipts(int ranks,
                                                           const std::atomic<bool>& abandoned) const {
  const fs::path receipts = receipts_folder(folder_);
  for (auto pause = 1ms; count_receipts(receipts) < ranks; pause = std::min(2 * pause, 100ms)) {
    if (abandoned) throw Error("{}: not every rank has written its shards.", folder_.string());
    std::this_thread::sleep_for(pause);
  }
  std::map<std::string, std::vector<Piece>> pieces;
  for (int rank = 0; rank < ranks; ++rank) {
    std::istringstream lines(read_text(receipts / std::to_string(rank), "a rank's checksums"));
    Piece piece;
    for (std::string name; lines >> name >> piece.offset >> piece.bytes >> piece.checksum;)
      pieces[name].push_back(piece);
  }
  std::vector<StoredFile> stored;
  for (const State state : states_) {
    for (const StateFiles& files : layout_.files) {
      const std::string& name = files.names[index_of(state)];
      stored.push_back(join_pieces(name, files.bytes, std::move(pieces[name])));
    }
  }
  return stored;
}

}  // namespace strain
