#include "trainer/formats/bitsandbytes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/json_file.h"
#include "trainer/io/links.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr std::string_view kStateInfix = ".quant_state.bitsandbytes__";
constexpr int64_t kScalesPerRange = 256, kMostStateBytes = 1 << 16;

int64_t parts_of(int64_t whole, int64_t part) { return (whole + part - 1) / part; }

[[noreturn]] void refuse_matrix(const StoredTensor& part, std::string_view name, std::string_view cause) {
  throw Error("{}: the 4-bit tensor {} is damaged: {}. Download or copy the model again.",
              part.file->path().string(), in_quotes(name), cause);
}

bool are_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// transformers transposes the matrices of these families' Conv1D layers before it quantizes them.
bool has_conv1d_layers(const std::filesystem::path& folder) {
  if (!is_present(folder / "config.json")) return false;
  require_inside(folder, "config.json");
  const nlohmann::json type =
      read_json_object(folder / "config.json", "the model's configuration")["model_type"];
  return type == "gpt2" || type == "btlm" || type == "openai-gpt";
}

// Takes one matrix's tensors out of a model's, and checks them against its quant_state.
class MatrixParts {
 public:
  MatrixParts(StoredTensors& tensors, const std::string& state_name)
      : tensors_(tensors),
        name_(state_name.substr(0, state_name.rfind(kStateInfix))),
        state_(std::move(tensors.extract(state_name).mapped())) {
    if (state_.dtype != "U8" || state_.numel > kMostStateBytes) refuse("its quant_state is not a short text");
    std::string text(state_.numel, ' ');
    state_.read_stored(0, std::as_writable_bytes(std::span(text)));
    fields_ = parse_json(text);
    if (!fields_.is_object()) refuse("its quant_state is not a JSON object");
  }

  StoredTensor join(bool conv1d) {
    auto matrix = std::make_shared<QuantizedMatrix>();
    read_layout(*matrix);
    const int64_t numel = matrix->rows * matrix->columns, blocks = parts_of(numel, matrix->block_numel);
    matrix->codes = take_codes(parts_of(numel, 2));
    matrix->levels = take_floats(".quant_map", 16);
    const bool nested = fields_.contains("nested_offset");
    matrix->scales = take(".absmax", nested ? "U8" : "F32", blocks);
    if (nested) {
      const nlohmann::json& mean = fields_["nested_offset"];
      if (!mean.is_number() || !(std::abs(mean.get<double>()) < 1e38)) refuse_field("nested_offset");
      if (field("nested_blocksize") != kScalesPerRange) refuse_field("nested_blocksize");
      matrix->mean = mean.get<float>();
      matrix->scale_levels = take_floats(".nested_quant_map", 256);
      matrix->ranges = take_floats(".nested_absmax", parts_of(blocks, kScalesPerRange));
    }
    matrix->transposed = conv1d && name_.find(".c_") != std::string::npos;
    std::vector<int64_t> shape{matrix->rows, matrix->columns};
    if (matrix->transposed) std::ranges::reverse(shape);
    return {.file = matrix->codes.file,
            .name = name_,
            .dtype = "F32",
            .shape = shape,
            .numel = numel,
            .quantized = matrix};
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const { refuse_matrix(state_, name_, cause); }

  [[noreturn]] void refuse_field(const char* key) const {
    refuse(fmt::format("its quant_state has {:.100} as \"{}\"", field(key).dump(), key));
  }

  nlohmann::json field(const char* key) const { return fields_.value(key, nlohmann::json()); }

  void read_layout(QuantizedMatrix& matrix) const {
    const auto size_of = [](const nlohmann::json& value) {
      return value.is_number_unsigned() && value.get<uint64_t>() <= INT32_MAX ? value.get<int64_t>() : 0;
    };
    const nlohmann::json type = field("quant_type"), shape = field("shape");
    if (type != "nf4" && type != "fp4") refuse_field("quant_type");
    matrix.type = type.get<std::string>();
    if (!shape.is_array() || shape.size() != 2 || size_of(shape[0]) == 0 || size_of(shape[1]) == 0)
      refuse_field("shape");
    matrix.rows = size_of(shape[0]);
    matrix.columns = size_of(shape[1]);
    matrix.block_numel = size_of(field("blocksize"));
    if (matrix.block_numel < 32 || !std::has_single_bit(static_cast<uint64_t>(matrix.block_numel)))
      refuse_field("blocksize");
  }

  StoredTensor take(const char* suffix) {
    auto found = tensors_.extract(name_ + suffix);
    if (!found || found.mapped().quantized) refuse(fmt::format("there is no {}", in_quotes(name_ + suffix)));
    return std::move(found.mapped());
  }

  StoredTensor take(const char* suffix, std::string_view dtype, int64_t numel) {
    StoredTensor tensor = take(suffix);
    if (tensor.dtype != dtype || tensor.numel != numel) {
      refuse(fmt::format("its {} has {} elements of {}, and needs {} of {}", suffix + 1, tensor.numel,
                         in_quotes(tensor.dtype), numel, in_quotes(dtype)));
    }
    return tensor;
  }

  std::vector<float> take_floats(const char* suffix, int64_t numel) {
    const StoredTensor tensor = take(suffix, "F32", numel);
    std::vector<float> values(numel);
    tensor.read(0, values);
    if (!are_finite(values)) refuse(fmt::format("its {} is not finite", suffix + 1));
    return values;
  }

  // "bnb_4bit_quant_storage" lets the bytes pass as elements of any type.
  StoredTensor take_codes(int64_t bytes) {
    StoredTensor codes = take("");
    const int64_t item_bytes = dtype_bytes(codes.dtype);
    if (item_bytes == 0 || codes.numel != parts_of(bytes, item_bytes) || !codes.strides.empty())
      refuse(fmt::format("it does not hold the {} bytes that its shape needs", bytes));
    codes.dtype = "U8";
    codes.shape = {bytes};
    codes.numel = bytes;
    return codes;
  }

  StoredTensors& tensors_;
  std::string name_;
  StoredTensor state_;
  nlohmann::json fields_;
};

}  // namespace

std::vector<float> QuantizedMatrix::read_scales(int64_t first_block, int64_t count) const {
  std::vector<float> values(count);
  if (is_nested()) {
    std::vector<uint8_t> bytes(count);
    scales.read_stored(first_block, std::as_writable_bytes(std::span(bytes)));
    for (int64_t i = 0; i < count; ++i) {
      // bitsandbytes rounds the product first, and a compiler would fuse a plain product with the sum.
      values[i] = std::fma(scale_levels[bytes[i]], ranges[(first_block + i) / kScalesPerRange], 0.0F) + mean;
    }
  } else {
    scales.read(first_block, values);
  }
  if (!are_finite(values)) refuse_matrix(scales, codes.name, "its absmax is not finite");
  return values;
}

void QuantizedMatrix::read(int64_t first, std::span<float> values) const {
  if (values.empty()) return;
  // A row of the transposed matrix has elements from all over the stored one.
  const int64_t begin = transposed ? 0 : first,
                end = transposed ? rows * columns : first + std::ssize(values);
  const int shift = std::countr_zero(static_cast<uint64_t>(block_numel));
  const std::vector<float> factors =
      read_scales(begin >> shift, parts_of(end, block_numel) - (begin >> shift));
  std::vector<uint8_t> pairs(parts_of(end, 2) - begin / 2);
  codes.read_stored(begin / 2, std::as_writable_bytes(std::span(pairs)));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t at = transposed ? (first + i) % rows * columns + (first + i) / rows : first + i;
    const int code = pairs[(at >> 1) - (begin >> 1)] >> ((at & 1) == 0 ? 4 : 0) & 15;
    values[i] = levels[code] * factors[(at >> shift) - (begin >> shift)];
  }
}

void join_quantized(StoredTensors& tensors, const std::filesystem::path& folder) {
  std::vector<std::string> states;
  for (const auto& [name, tensor] : tensors) {
    if (name.find(kStateInfix) != std::string::npos) states.push_back(name);
  }
  if (states.empty()) return;
  const bool conv1d = has_conv1d_layers(folder);
  for (const std::string& state : states) {
    // In a damaged file, one matrix's quant_state may have been taken as a part of another matrix.
    if (!tensors.contains(state) || tensors.at(state).quantized) continue;
    StoredTensor joined = MatrixParts(tensors, state).join(conv1d);
    tensors[joined.name] = joined;
  }
}

}  // namespace strain
