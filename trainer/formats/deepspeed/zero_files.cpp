#include "trainer/formats/deepspeed/zero_files.h"

#include <algorithm>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/folder.h"
#include "trainer/io/input_file.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModelSuffix = "_model_states.pt";
constexpr std::string_view kOptimizerSuffix = "_optim_states.pt";

bool is_rank_file_name(const std::string& name) {
  return !name.starts_with('.') && (name.ends_with(kModelSuffix) || name.ends_with(kOptimizerSuffix));
}

// Returns the kind of parallelism other than ZeRO that a file's name reveals, or null if there is none.
const char* other_parallelism(const std::string& name) {
  if (name.starts_with("expp_rank_") || name.find("_expert_") != std::string::npos) return "expert";
  if (name.starts_with("layer_")) return "pipeline";
  return name.find("mp_rank_00_") == std::string::npos ? "tensor or pipeline" : nullptr;
}

}  // namespace

void refuse_parallelism(const fs::path& file, const char* kind) {
  throw Error(
      "{}: this checkpoint was saved with {} parallelism, and strain joins only ZeRO's partitions. Convert "
      "it with the framework that trained it.",
      file.string(), kind);
}

std::optional<std::string> latest_tag(const fs::path& folder) {
  const fs::path file = folder / "latest";
  if (std::error_code ignored; !is_present(file) || fs::is_directory(file, ignored)) return std::nullopt;
  require_inside(folder, file.filename());
  const std::string text = read_text(file, "the name of DeepSpeed's latest checkpoint");
  const std::string_view tag = trimmed(text);
  const fs::path relative = fs::path(tag).lexically_normal();
  if (tag.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      std::ranges::any_of(tag, [](unsigned char letter) { return letter < ' '; })) {
    throw Error(
        "{}: it holds {}, which does not name a folder beside it. Name the global_step folder itself.",
        file.string(), in_quotes(tag));
  }
  require_inside(folder, relative);
  return std::string(tag);
}

bool ZeroFiles::is_rank_file(const fs::path& file) {
  return is_rank_file_name(file.filename()) && is_present(file);
}

bool ZeroFiles::has_rank_files(const fs::path& folder) {
  return std::ranges::any_of(names_in(folder), is_rank_file_name);
}

ZeroFiles::ZeroFiles(fs::path folder) : folder_(std::move(folder)) {
  if (is_present(folder_ / "offloaded_tensors")) {
    throw Error(
        "{}: the optimizer was offloaded to NVMe, so its fp32 weights are not in the ranks' files. Load the "
        "checkpoint in DeepSpeed, and call save_16bit_model.",
        folder_.string());
  }
  for (const std::string& name : names_in(folder_)) {
    if (!is_rank_file_name(name)) continue;
    require_inside(folder_, name);
    if (const char* kind = other_parallelism(name)) refuse_parallelism(folder_ / name, kind);
    is_stage_3_ |= name.starts_with("zero_pp_rank_") && name.ends_with(kModelSuffix);
    is_bf16_ |= name.starts_with("bf16_");
    optimizer_files_ += name.ends_with(kOptimizerSuffix) ? 1 : 0;
  }
}

fs::path ZeroFiles::model_file(int64_t rank) const {
  const std::string prefix = is_stage_3_ ? fmt::format("zero_pp_rank_{}_", rank) : "";
  return existing_file(fmt::format("{}mp_rank_00{}", prefix, kModelSuffix), rank);
}

fs::path ZeroFiles::optimizer_file(int64_t rank) const {
  return existing_file(
      fmt::format("{}zero_pp_rank_{}_mp_rank_00{}", is_bf16_ ? "bf16_" : "", rank, kOptimizerSuffix), rank);
}

void ZeroFiles::check_ranks(int64_t ranks) const {
  for (int64_t rank = 0; rank < ranks; ++rank) optimizer_file(rank);
  if (optimizer_files_ == ranks) return;
  throw Error(
      "{}: it was saved by {} ranks, but holds {} optimizer files. Remove those that another run left "
      "behind.",
      folder_.string(), ranks, optimizer_files_);
}

fs::path ZeroFiles::existing_file(const std::string& name, int64_t rank) const {
  if (is_present(folder_ / name)) return folder_ / name;
  throw Error(
      "{}: this file of rank {} is missing, and the weights cannot be put together without it. Copy it from "
      "the node that wrote it, or export an earlier checkpoint.",
      (folder_ / name).string(), rank);
}

}  // namespace strain
