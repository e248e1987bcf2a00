#include "trainer/formats/tensor_writer.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "runtime/error.h"
#include "runtime/float16.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr int64_t kWrittenPieceNumel = 1 << 18;

int64_t numel_of(const TensorShape& tensor) { return checked_numel(tensor.shape).value_or(0); }

// Returns whether a finite value rounds to infinity. That starts halfway between the type's largest number
// and the next power of two.
template <class Half>
bool overflows(float value) {
  const auto limit = same_bits<uint32_t>(std::is_same_v<Half, Fp16> ? 0x1.ffep15F : 0x1.ffp127F);
  return (same_bits<uint32_t>(value) & 0x7fffffff) - limit < same_bits<uint32_t>(INFINITY) - limit;
}

}  // namespace

TensorWriter::TensorWriter(const std::filesystem::path& file, const std::vector<TensorShape>& tensors)
    : file_(file), tensors_(tensors) {
  const std::string header = safetensors_header(tensors);
  file_.append(std::as_bytes(std::span(header)));
  for (const TensorShape& tensor : tensors) missing_numel_ += numel_of(tensor);
  advance(0);
}

void TensorWriter::append(std::span<const float> values) {
  if (std::ssize(values) > missing_numel_) {
    throw Error("{}: given {} values where {} remain.", file_.path().string(), values.size(), missing_numel_);
  }
  while (!values.empty()) {
    const TensorShape& tensor = tensors_[current_];
    const auto piece =
        values.first(std::min({std::ssize(values), numel_of(tensor) - written_numel_, kWrittenPieceNumel}));
    if (tensor.dtype == "F32") {
      append_stored(std::as_bytes(piece));
    } else if (tensor.dtype == "BF16") {
      append_rounded<Bf16>(piece);
    } else if (tensor.dtype == "F16") {
      append_rounded<Fp16>(piece);
    } else {
      throw Error("{}: given floats for {}, which is {}.", file_.path().string(), tensor.name, tensor.dtype);
    }
    values = values.subspan(piece.size());
  }
}

template <class Half>
void TensorWriter::append_rounded(std::span<const float> values) {
  std::vector<Half> halves(values.size());
  int overflow_count = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    narrow(values[i], halves[i]);
    overflow_count += overflows<Half>(values[i]) ? 1 : 0;
  }
  if (overflow_count > 0) {
    constexpr bool kIsFp16 = std::is_same_v<Half, Fp16>;
    throw Error("tensor {} holds {}, which is too large for {}. Choose {}.",
                in_quotes(tensors_[current_].name), *std::ranges::find_if(values, overflows<Half>),
                kIsFp16 ? "fp16" : "bf16", kIsFp16 ? "bf16 or fp32" : "fp32");
  }
  append_stored(std::as_bytes(std::span(halves)));
}

void TensorWriter::append_stored(std::span<const std::byte> bytes) {
  const int64_t item_bytes = current_ < tensors_.size() ? dtype_bytes(tensors_[current_].dtype) : 0;
  if (item_bytes == 0 || std::ssize(bytes) % item_bytes != 0 ||
      std::ssize(bytes) / item_bytes > numel_of(tensors_[current_]) - written_numel_) {
    throw Error("{}: given {} bytes that do not fit the current tensor.", file_.path().string(),
                bytes.size());
  }
  file_.append(bytes);
  advance(std::ssize(bytes) / item_bytes);
}

void TensorWriter::advance(int64_t numel) {
  written_numel_ += numel;
  missing_numel_ -= numel;
  for (; current_ < tensors_.size() && written_numel_ == numel_of(tensors_[current_]); ++current_) {
    written_numel_ = 0;
  }
}

void TensorWriter::commit() {
  if (missing_numel_ != 0) throw Error("{}: {} values are missing.", file_.path().string(), missing_numel_);
  file_.commit();
}

}  // namespace strain
