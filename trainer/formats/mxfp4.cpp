#include "trainer/formats/mxfp4.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "runtime/error.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

constexpr std::string_view kBlocksSuffix = "_blocks", kScalesSuffix = "_scales";
constexpr int64_t kMxBlockNumel = 32, kMxBlockBytes = kMxBlockNumel / 2;
constexpr int kExponentBias = 127, kNanExponent = 255;

// A code is a sign, two bits of exponent and one of mantissa.
constexpr std::array<float, 16> kMxLevels{0.0F,  0.5F,  1.0F,  1.5F,  2.0F,  3.0F,  4.0F,  6.0F,
                                          -0.0F, -0.5F, -1.0F, -1.5F, -2.0F, -3.0F, -4.0F, -6.0F};

// One expert, transposed so that the elements of a row are adjacent.
struct TransposedExpert {
  std::vector<uint8_t> pairs;  // [in / 2, out]
  std::vector<float> scales;   // [in / 32, out]
};

[[noreturn]] void refuse_mxfp4(const StoredTensor& part, std::string_view cause) {
  throw Error("{}: the MXFP4 tensor {} is damaged: {}. Download or copy the model again.",
              part.file->path().string(), in_quotes(part.name), cause);
}

std::vector<uint8_t> read_transposed_bytes(const StoredTensor& tensor, int64_t expert) {
  constexpr int64_t kBandRows = 64;
  const int64_t numel = tensor.numel / tensor.shape[0], rows = tensor.shape[1], columns = numel / rows;
  std::vector<uint8_t> stored(numel), transposed(numel);
  tensor.read_stored(expert * numel, std::as_writable_bytes(std::span(stored)));
  for (int64_t band = 0; band < rows; band += kBandRows) {
    const int64_t end = std::min(band + kBandRows, rows);
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = band; row < end; ++row)
        transposed[column * rows + row] = stored[row * columns + column];
    }
  }
  return transposed;
}

TransposedExpert read_expert(const Mxfp4Tensor& tensor, int64_t index) {
  const std::vector<uint8_t> exponents = read_transposed_bytes(tensor.scales, index);
  if (std::ranges::count(exponents, kNanExponent) > 0) refuse_mxfp4(tensor.scales, "a scale is not a number");
  TransposedExpert expert{read_transposed_bytes(tensor.blocks, index), std::vector<float>(exponents.size())};
  std::ranges::transform(exponents, expert.scales.begin(),
                         [](int exponent) { return std::ldexp(1.0F, exponent - kExponentBias); });
  return expert;
}

void require_fitting_parts(const StoredTensor& blocks, const StoredTensor& scales) {
  if (scales.dtype != "U8" || scales.shape.size() != 3 || scales.numel == 0 || !scales.strides.empty())
    refuse_mxfp4(scales, "it is not an array of bytes with three dimensions");
  if (blocks.shape.size() < 3 || blocks.shape[0] != scales.shape[0] || blocks.shape[1] != scales.shape[1] ||
      blocks.numel != scales.numel * kMxBlockBytes || !blocks.strides.empty())
    refuse_mxfp4(blocks, fmt::format("it does not hold {} bytes for each of its scales", kMxBlockBytes));
}

}  // namespace

struct Mxfp4Tensor::LatestExpert {
  std::shared_ptr<const TransposedExpert> get(const Mxfp4Tensor& of, int64_t wanted) {
    const std::scoped_lock lock(mutex);
    if (tensor != &of || index != wanted)
      expert = std::make_shared<TransposedExpert>(read_expert(of, wanted));
    tensor = &of;
    index = wanted;
    return expert;
  }

  std::mutex mutex;
  const Mxfp4Tensor* tensor = nullptr;
  int64_t index = 0;
  std::shared_ptr<const TransposedExpert> expert;
};

void Mxfp4Tensor::read(int64_t first, std::span<float> values) const {
  const int64_t out = scales.shape[1], in = scales.shape[2] * kMxBlockNumel;
  while (!values.empty()) {
    const auto expert = latest->get(*this, first / out / in);
    const int64_t row = first / out % in, column = first % out;
    const int64_t count = std::min(out - column, std::ssize(values)), shift = row % 2 * 4;
    const uint8_t* pairs = &expert->pairs[row / 2 * out + column];
    const float* factors = &expert->scales[row / kMxBlockNumel * out + column];
    for (int64_t i = 0; i < count; ++i) values[i] = kMxLevels[pairs[i] >> shift & 15] * factors[i];
    first += count;
    values = values.subspan(count);
  }
}

void join_mxfp4(StoredTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    if (name.ends_with(kBlocksSuffix) && tensor.dtype == "U8")
      names.push_back(name.substr(0, name.size() - kBlocksSuffix.size()));
  }
  const auto latest = std::make_shared<Mxfp4Tensor::LatestExpert>();
  for (const std::string& name : names) {
    const StoredTensor blocks = tensors.extract(std::string(name).append(kBlocksSuffix)).mapped();
    const auto found = tensors.extract(std::string(name).append(kScalesSuffix));
    if (!found) refuse_mxfp4(blocks, "it has no scales");
    if (tensors.contains(name)) refuse_mxfp4(blocks, "its values are stored a second time");
    const StoredTensor& scales = found.mapped();
    require_fitting_parts(blocks, scales);
    tensors[name] = {.file = blocks.file,
                     .name = name,
                     .dtype = "F32",
                     .shape = {scales.shape[0], scales.shape[2] * kMxBlockNumel, scales.shape[1]},
                     .numel = scales.numel * kMxBlockNumel,
                     .mxfp4 = std::make_shared<const Mxfp4Tensor>(Mxfp4Tensor{blocks, scales, latest})};
  }
}

}  // namespace strain
