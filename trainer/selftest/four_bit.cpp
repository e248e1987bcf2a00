#include <ATen/ops/empty.h>

#include "trainer/kernels/cpu/quantize.h"
#include "trainer/ops/four_bit_matrix.h"
#include "trainer/selftest/checks.h"
#include "trainer/selftest/tensors.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {
namespace {

// Returns the groups of a stack of random matrices.
at::Tensor random_groups(const four_bit::Stack& stack) {
  const int64_t group_bytes = four_bit::group_bytes(stack.quantization.nested);
  at::Tensor groups = at::empty({stack.total_groups() * group_bytes}, at::kByte);
  uint8_t* next = groups.data_ptr<uint8_t>();
  for (const int64_t rows : stack.rows) {
    if (rows == 0) break;
    const at::Tensor matrix = noise({rows, stack.columns}, rows).to(at::kFloat);
    const auto read = [all = matrix.const_data_ptr<float>()](int64_t first, std::span<float> values) {
      std::copy_n(all + first, values.size(), values.begin());
    };
    const int64_t bytes = four_bit::group_count(matrix.numel()) * group_bytes;
    cpu::quantize(stack.quantization, matrix.numel(), read, 0, std::span(next, bytes));
    next += bytes;
  }
  return groups;
}

// Padding makes the CPU compute each element from its definition, and the device's result must have the same
// bits.
Finding check_dequantizer(Device& device) {
  // Each has matrices that end inside a group. The second also has the padding of odd sizes.
  for (four_bit::Stack stack : {four_bit::Stack{{}, 200, 200, {168, 8, 96}, {168, 8, 96}},
                                four_bit::Stack{{}, 301, 304, {61, 7}, {64, 8}}}) {
    for (const Quantization quantization :
         {Quantization{FourBitType::kNf4, true}, {FourBitType::kFp4, false}}) {
      stack.quantization = quantization;
      four_bit::Stack wider = stack;
      ++wider.padded_columns;
      const at::Tensor groups = random_groups(stack);
      for (const DType dtype : precisions(device)) {
        const at::Tensor expected = FourBitMatrix{groups, wider, dtype}.dequantized().slice(1, 0, -1);
        const at::Tensor found = FourBitMatrix{groups.to(torch_device(device)), stack, dtype}.dequantized();
        if (found.cpu().equal(expected)) continue;
        return {false, fmt::format("{} to {} is off by {:.1e}, and must be exact", quantization.name(),
                                   name_of(dtype), distance(found, expected))};
      }
    }
  }
  return {true, "every value is exact"};
}

}  // namespace

std::vector<Check> four_bit_checks(Device& device) {
  return {{"4-bit weights", [&device] { return check_dequantizer(device); }}};
}

}  // namespace strain::selftest
