#include "trainer/formats/stored_tensor.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "runtime/error.h"
#include "runtime/float16.h"
#include "trainer/formats/bitsandbytes.h"
#include "trainer/formats/mxfp4.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

static_assert(std::endian::native == std::endian::little, "tensor files are little-endian");

constexpr int64_t kMaxNumel = int64_t{1} << 56;
constexpr int64_t kPieceNumel = 1 << 17;

// One dimension of a box, which is a rectangular part of a strided tensor. The steps are strides in elements.
struct Axis {
  int64_t extent;
  int64_t file_step;
  int64_t output_step;
};

void scatter(const std::byte* from, std::span<const Axis> box, int64_t item_bytes, std::byte* to) {
  const auto& [extent, file_step, output_step] = box.front();
  for (int64_t i = 0; i < extent; ++i) {
    if (box.size() == 1) {
      std::memcpy(to + i * output_step * item_bytes, from + i * file_step * item_bytes, item_bytes);
    } else {
      scatter(from + i * file_step * item_bytes, box.subspan(1), item_bytes,
              to + i * output_step * item_bytes);
    }
  }
}

// Reads a box. It halves the box until each part spans a short range of the file, of which a large share is
// needed.
void read_box(const InputFile& file, int64_t offset_bytes, std::vector<Axis> box, int64_t item_bytes,
              std::byte* to) {
  int64_t numel = 1;
  int64_t stretch = 1;
  for (const Axis& axis : box) {
    numel *= axis.extent;
    stretch += (axis.extent - 1) * axis.file_step;
  }
  if (stretch <= std::min(kPieceNumel, 4 * numel + 1024)) {
    std::vector<std::byte> bytes(stretch * item_bytes);
    file.read_at(offset_bytes, bytes);
    return scatter(bytes.data(), box, item_bytes, to);
  }
  Axis& widest = *std::ranges::max_element(box, {}, [](Axis a) { return a.extent > 1 ? a.file_step : 0; });
  const int64_t whole = widest.extent;
  const int64_t half = widest.extent = whole / 2;
  read_box(file, offset_bytes, box, item_bytes, to);
  widest.extent = whole - half;
  read_box(file, offset_bytes + half * widest.file_step * item_bytes, box, item_bytes,
           to + half * widest.output_step * item_bytes);
}

// Reads the largest box that starts at element `first` and has at most `numel` elements. Returns its element
// count.
int64_t read_next_box(const StoredTensor& tensor, int64_t first, int64_t numel, std::byte* to) {
  const int64_t item_bytes = dtype_bytes(tensor.dtype);
  std::vector<Axis> box;
  int64_t offset = 0;
  int64_t inner = tensor.numel;
  for (size_t d = 0; d < tensor.shape.size(); ++d) {
    inner /= tensor.shape[d];
    const int64_t index = first / inner % tensor.shape[d];
    offset += index * tensor.strides[d];
    if (first % inner != 0 || inner > numel) continue;
    box.push_back({std::min(tensor.shape[d] - index, numel / inner), tensor.strides[d], inner});
  }
  read_box(*tensor.file, tensor.offset_bytes + offset * item_bytes, box, item_bytes, to);
  return box.front().extent * box.front().output_step;
}

void check_range(const StoredTensor& tensor, int64_t first, int64_t numel) {
  if (first < 0 || first > tensor.numel - numel) {
    throw Error("{}: tensor {} has {} elements, so {} cannot be read from element {} on.",
                tensor.file->path().string(), in_quotes(tensor.name), tensor.numel, numel, first);
  }
}

[[noreturn]] void refuse_dtype(const StoredTensor& tensor) {
  throw Error("{}: tensor {} is stored as {}. Save the model in fp32, bf16 or fp16.",
              tensor.file->path().string(), in_quotes(tensor.name), in_quotes(tensor.dtype));
}

template <class Half>
void read_widened(const StoredTensor& tensor, int64_t first, std::span<float> values) {
  std::vector<Half> halves;
  for (; !values.empty(); values = values.subspan(halves.size()), first += std::ssize(halves)) {
    halves.resize(std::min<size_t>(values.size(), kPieceNumel));
    tensor.read_stored(first, std::as_writable_bytes(std::span(halves)));
    std::ranges::transform(halves, values.begin(), [](Half half) { return widen(half); });
  }
}

}  // namespace

int64_t dtype_bytes(std::string_view dtype) {
  constexpr auto kSizes = std::to_array<std::pair<std::string_view, int64_t>>({{"F32", 4},
                                                                               {"BF16", 2},
                                                                               {"F16", 2},
                                                                               {"F64", 8},
                                                                               {"F8_E4M3", 1},
                                                                               {"F8_E5M2", 1},
                                                                               {"C64", 8},
                                                                               {"BOOL", 1},
                                                                               {"I8", 1},
                                                                               {"I16", 2},
                                                                               {"I32", 4},
                                                                               {"I64", 8},
                                                                               {"U8", 1},
                                                                               {"U16", 2},
                                                                               {"U32", 4},
                                                                               {"U64", 8}});
  for (const auto& [name, bytes] : kSizes) {
    if (name == dtype) return bytes;
  }
  return 0;
}

bool widens_to_float(std::string_view dtype) { return dtype == "F32" || dtype == "BF16" || dtype == "F16"; }

std::optional<int64_t> checked_numel(std::span<const int64_t> shape) {
  int64_t numel = 1;
  for (const int64_t extent : shape) {
    if (extent < 0 || __builtin_mul_overflow(numel, extent, &numel) || numel > kMaxNumel) return std::nullopt;
  }
  return numel;
}

void StoredTensor::read(int64_t first, std::span<float> values) const {
  if (!widens_to_float(dtype)) refuse_dtype(*this);
  check_range(*this, first, std::ssize(values));
  if (dtype == "BF16") return read_widened<Bf16>(*this, first, values);
  if (dtype == "F16") return read_widened<Fp16>(*this, first, values);
  read_stored(first, std::as_writable_bytes(values));
}

void StoredTensor::read_stored(int64_t first, std::span<std::byte> bytes) const {
  const int64_t item_bytes = dtype_bytes(dtype);
  if (item_bytes == 0) refuse_dtype(*this);
  const int64_t count = std::ssize(bytes) / item_bytes;
  check_range(*this, first, count);
  if (quantized) return quantized->read(first, std::span(reinterpret_cast<float*>(bytes.data()), count));
  if (mxfp4) return mxfp4->read(first, std::span(reinterpret_cast<float*>(bytes.data()), count));
  if (strides.empty()) return file->read_at(offset_bytes + first * item_bytes, bytes);
  for (int64_t done = 0; done < count;) {
    done += read_next_box(*this, first + done, count - done, bytes.data() + done * item_bytes);
  }
}

}  // namespace strain
