#include "trainer/formats/safetensors.h"

#include <algorithm>
#include <array>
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

constexpr const char* kFormatVersion = "1";
constexpr int64_t kLengthBytes = 8;

[[noreturn]] void refuse_damaged(const fs::path& file, std::string_view cause) {
  throw Error("{}: the safetensors file is damaged or incomplete: {}. Download or copy it again.",
              file.string(), cause);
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

bool is_count(const json& value) { return value.is_number_unsigned() && value.get<int64_t>() >= 0; }

bool has_counts(const json& entry, const char* key) {
  return entry.contains(key) && entry[key].is_array() && std::ranges::all_of(entry[key], is_count);
}

struct Entry {
  std::string dtype;
  std::vector<int64_t> shape;
  int64_t numel = 0;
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
  entry.numel = checked_numel(entry.shape).value_or(-1);
  bool fits = entry.begin <= entry.end && entry.numel >= 0;
  if (const int64_t item_bytes = dtype_bytes(entry.dtype); item_bytes != 0) {
    fits &=
        (entry.end - entry.begin) % item_bytes == 0 && (entry.end - entry.begin) / item_bytes == entry.numel;
  }
  if (!fits) refuse_damaged(file, fmt::format("the shape and offsets of {} disagree", in_quotes(name)));
  return entry;
}

// The format requires the tensors to fill the file exactly, with no gap or overlap.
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

}  // namespace

StoredTensors read_safetensors(const fs::path& file) {
  const auto input = std::make_shared<InputFile>(file, "the weights");
  const std::string text = read_header(*input);
  const json header = parse_json(text);
  if (!header.is_object()) refuse_damaged(file, "its header is not valid JSON");
  const int64_t start = kLengthBytes + std::ssize(text);
  StoredTensors tensors;
  std::vector<std::pair<int64_t, int64_t>> extents;
  for (const auto& [name, fields] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") {
      check_version(file, fields);
      continue;
    }
    const auto [dtype, shape, numel, begin, end] = parse_entry(file, name, fields);
    extents.emplace_back(begin, end);
    tensors[name] = {input, name, dtype, shape, numel, start + std::min(begin, input->size_bytes())};
  }
  check_extents(*input, std::move(extents), start);
  return tensors;
}

const char* stored_name(DType dtype) {
  return dtype == DType::kBf16 ? "BF16" : dtype == DType::kFp16 ? "F16" : "F32";
}

std::string safetensors_header(const std::vector<TensorShape>& tensors) {
  json header{{"__metadata__", {{"format", "pt"}, {"strain_format", kFormatVersion}}}};
  int64_t end = 0;
  for (const auto& [name, shape, dtype] : tensors) {
    if (header.contains(name)) throw Error("two tensors to be saved are named {}.", in_quotes(name));
    const int64_t begin = end;
    end += checked_numel(shape).value_or(0) * dtype_bytes(dtype);
    header[name] = {{"dtype", dtype}, {"shape", shape}, {"data_offsets", std::array{begin, end}}};
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');  // aligns the values, for readers that map the file
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

bool has_strain_header(const fs::path& file) {
  constexpr std::string_view kStart = R"({"__metadata__":{"format":"pt","strain_format":)";
  return InputFile(file, "the weights").read(sizeof(uint64_t) + kStart.size()).ends_with(kStart);
}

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

std::string weights_index(const std::map<std::string, std::string>& files, int64_t total_bytes) {
  return json{{"metadata", {{"total_size", total_bytes}}}, {"weight_map", files}}.dump(2) + '\n';
}

}  // namespace strain
