#include "trainer/tensors/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <nlohmann/json.hpp>
#include <set>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/json_file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* kFormatVersion = "1";
constexpr int64_t kLengthBytes = 8;

[[noreturn]] void refuse_damaged(const fs::path& file, std::string_view cause) {
  throw Error("{}: not a whole safetensors file: {}. Download or copy it again.", file.string(), cause);
}

std::string read_header(InputFile& file) {
  const std::string head = file.read(32);
  if (head.size() <= kLengthBytes || head[kLengthBytes] != '{') {
    file.refuse_foreign_format(head);
    refuse_damaged(file.path(), head.empty() ? "it is empty" : "it does not start with a header");
  }
  uint64_t length = 0;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (std::cmp_greater(length, std::min(kMaxTextBytes, file.size_bytes() - kLengthBytes))) {
    refuse_damaged(file.path(), fmt::format("its header claims {} bytes", length));
  }
  std::string header(length, ' ');
  file.read_at(kLengthBytes, std::as_writable_bytes(std::span(header)));
  return header;
}

// 0 for the types that read() cannot convert.
int64_t stored_bytes(const std::string& dtype) {
  if (dtype == "F32") return 4;
  return dtype == "F16" || dtype == "BF16" ? 2 : 0;
}

bool is_count(const json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; }

bool has_counts(const json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_array() && std::ranges::all_of(entry[key], is_count);
}

struct Entry {
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t numel = 1;
  int64_t begin = 0;
  int64_t end = 0;
};

Entry parse_entry(const fs::path& file, const std::string& name, const json& fields) {
  if (!has_counts(fields, "shape") || !has_counts(fields, "data_offsets") ||
      fields["data_offsets"].size() != 2 || !fields.contains("dtype") || !fields["dtype"].is_string()) {
    refuse_damaged(file, fmt::format("tensor {} lacks a valid dtype, shape or offsets", in_quotes(name)));
  }
  Entry entry{.dtype = fields["dtype"],
              .shape = fields["shape"].get<std::vector<int64_t>>(),
              .begin = fields["data_offsets"][0],
              .end = fields["data_offsets"][1]};
  bool fits = entry.begin <= entry.end;
  for (const int64_t extent : entry.shape) fits &= !__builtin_mul_overflow(entry.numel, extent, &entry.numel);
  if (const int64_t each = stored_bytes(entry.dtype); each != 0) {
    fits &= (entry.end - entry.begin) % each == 0 && (entry.end - entry.begin) / each == entry.numel;
  }
  if (!fits) refuse_damaged(file, fmt::format("the shape and offsets of {} disagree", in_quotes(name)));
  return entry;
}

// The format has the tensors fill the file exactly.
void check_extents(const InputFile& file, std::vector<std::pair<int64_t, int64_t>> extents, int64_t start) {
  std::ranges::sort(extents);
  int64_t covered = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != covered) refuse_damaged(file.path(), begin < covered ? "tensors overlap" : "it has a gap");
    covered = end;
  }
  if (const int64_t found = file.size_bytes() - start; found != covered) {
    refuse_damaged(file.path(), fmt::format("its tensors need {} bytes, and it holds {}", covered, found));
  }
}

void check_version(const fs::path& file, const json& metadata) {
  if (metadata.contains("strain_format") && metadata["strain_format"] != kFormatVersion) {
    throw Error("{}: written in a newer format than this strain reads. Upgrade strain.", file.string());
  }
}

float from_bf16(uint32_t bits) { return std::bit_cast<float>(bits << 16); }

float from_fp16(uint32_t bits) {
  const uint32_t sign = (bits & 0x8000) << 16;
  const uint32_t rest = (bits & 0x7FFF) << 13;
  if ((bits & 0x7C00) == 0x7C00) return std::bit_cast<float>(sign | 0x7F800000 | rest);
  if ((bits & 0x7C00) != 0) return std::bit_cast<float>(sign | (rest + ((127 - 15) << 23)));
  return static_cast<float>(bits & 0x3FF) * (sign != 0 ? -0x1p-24F : 0x1p-24F);
}

}  // namespace

std::vector<std::string> shard_names(const fs::path& index) {
  json files = std::move(read_json_object(index, "the index of the weights")["weight_map"]);
  if (!files.is_object() || files.empty() || !std::ranges::all_of(files, &json::is_string)) {
    throw Error("{}: it has no \"weight_map\" from tensors to files. Download or copy it again.",
                index.string());
  }
  const std::set<std::string> names(files.begin(), files.end());
  for (const std::string& name : names) {
    if (name.empty() || name.starts_with('.') || name.find_first_of("/\0", 0, 2) != std::string::npos) {
      throw Error("{}: it names {}, which is not a plain file in its folder. Correct the index.",
                  index.string(), in_quotes(name));
    }
  }
  return {names.begin(), names.end()};
}

TensorReader::TensorReader(const fs::path& file_or_folder) : path_(file_or_folder) {
  if (std::error_code ignored; !fs::is_directory(file_or_folder, ignored)) {
    add_file(path_);
  } else if (is_present(file_or_folder / kWeightsFile)) {
    add_file(path_ /= kWeightsFile);
  } else if (is_present(file_or_folder / kWeightsIndexFile)) {
    for (const std::string& name : shard_names(path_ /= kWeightsIndexFile)) add_file(file_or_folder / name);
  } else if (is_present(path_ / "pytorch_model.bin") || is_present(path_ / "pytorch_model.bin.index.json")) {
    throw Error(
        "{}: the weights are in pytorch_model.bin, and strain reads only safetensors. Convert them: load the "
        "model in transformers and call save_pretrained.",
        path_.string());
  } else {
    throw Error("{}: the folder has no weights: neither {} nor {}. Name a model's folder.", path_.string(),
                kWeightsFile, kWeightsIndexFile);
  }
}

void TensorReader::add_file(const fs::path& path) {
  InputFile& file = files_.emplace_back(path, "the weights");
  const std::string text = read_header(file);
  const json header = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) refuse_damaged(path, "its header is not valid JSON");
  const int64_t start = kLengthBytes + std::ssize(text);
  std::vector<std::pair<int64_t, int64_t>> extents;
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") {
      check_version(path, fields);
      continue;
    }
    Entry entry = parse_entry(path, name, fields);
    if (locations_.contains(name)) {
      throw Error("{}: tensor {} is also in {}. Download or copy the model again.", path.string(),
                  in_quotes(name), files_[locations_[name].file].path().string());
    }
    extents.emplace_back(entry.begin, entry.end);
    locations_[name] = {files_.size() - 1, entry.dtype, start + std::min(entry.begin, file.size_bytes()),
                        entry.numel};
    shapes_[name] = std::move(entry.shape);
  }
  check_extents(file, std::move(extents), start);
}

void TensorReader::read(const std::string& name, int64_t first, std::span<float> values) const {
  const auto found = locations_.find(name);
  if (found == locations_.end()) throw Error("{}: it has no tensor {}.", path_.string(), in_quotes(name));
  const Location& tensor = found->second;
  const InputFile& file = files_[tensor.file];
  const int64_t each = stored_bytes(tensor.dtype);
  if (each == 0) {
    throw Error("{}: tensor {} is stored as {}. Save the model in fp32, bf16 or fp16.", file.path().string(),
                in_quotes(name), in_quotes(tensor.dtype));
  }
  if (first < 0 || first > tensor.numel - std::ssize(values)) {
    throw Error("{}: tensor {} has {} elements, so {} cannot be read from element {} on.",
                file.path().string(), in_quotes(name), tensor.numel, values.size(), first);
  }
  int64_t offset = tensor.offset_bytes + first * each;
  if (each == sizeof(float)) return file.read_at(offset, std::as_writable_bytes(values));
  std::vector<uint16_t> halves;
  for (; !values.empty(); values = values.subspan(halves.size()), offset += std::ssize(halves) * each) {
    halves.resize(std::min<size_t>(values.size(), 1 << 17));
    file.read_at(offset, std::as_writable_bytes(std::span(halves)));
    if (tensor.dtype == "BF16") {
      std::ranges::transform(halves, values.begin(), from_bf16);
    } else {
      std::ranges::transform(halves, values.begin(), from_fp16);
    }
  }
}

TensorWriter::TensorWriter(const fs::path& file, const std::vector<TensorShape>& tensors) : file_(file) {
  json header{{"__metadata__", {{"format", "pt"}, {"strain_format", kFormatVersion}}}};
  for (const auto& [name, shape] : tensors) {
    if (header.contains(name)) throw Error("{}: two tensors are named {}.", file.string(), in_quotes(name));
    int64_t numel = 1;
    for (const int64_t extent : shape) numel *= extent;
    const std::array offsets{missing_numel_ * sizeof(float), (missing_numel_ + numel) * sizeof(float)};
    header[name] = {{"dtype", "F32"}, {"shape", shape}, {"data_offsets", offsets}};
    missing_numel_ += numel;
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');  // aligns the values, for readers that map the file
  const uint64_t length = text.size();
  file_.append(std::as_bytes(std::span(&length, 1)));
  file_.append(std::as_bytes(std::span(text)));
}

void TensorWriter::append(std::span<const float> values) {
  if (std::ssize(values) > missing_numel_) {
    throw Error("{}: given {} values where {} remain.", file_.path().string(), values.size(), missing_numel_);
  }
  file_.append(std::as_bytes(values));
  missing_numel_ -= std::ssize(values);
}

void TensorWriter::commit() {
  if (missing_numel_ != 0) throw Error("{}: {} values are missing.", file_.path().string(), missing_numel_);
  file_.commit();
}

}  // namespace strain
