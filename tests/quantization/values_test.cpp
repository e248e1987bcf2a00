#include <atomic>

#include "tests/quantization/packed.h"
#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "tests/support/process.h"
#include "tests/unit/compute/instruction_sets.h"
#include "tests/unit/compute/values.h"
#include "trainer/formats/bitsandbytes.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/kernels/cpu/dequantize.h"

namespace strain::test {
namespace {

using namespace four_bit;

std::vector<float> all_of(const TensorReader& file, const std::string& name) {
  std::vector<float> values(file.tensors().at(name).numel);
  file.read(name, 0, values);
  return values;
}

std::vector<uint8_t> bytes_of(const StoredTensor& tensor) {
  std::vector<uint8_t> bytes(tensor.numel * dtype_bytes(tensor.dtype));
  tensor.read_stored(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::vector<float> dequantized(const Stack& stack, const std::vector<uint8_t>& groups, DType dtype) {
  return with_type(dtype, [&]<class T>(T) {
    std::vector<T> rounded(stack.total_rows() * stack.padded_columns);
    cpu::dequantize(stack, groups.data(), dtype, rounded.data());
    std::vector<float> values(rounded.size());
    std::ranges::transform(rounded, values.begin(), [](T value) { return widen(value); });
    return values;
  });
}

// Compares a group's nested scales with the stored ones, and then replaces them with those. The last bit of
// torch's mean depends on its vector width and thread count, and can move a scale to the next level.
void check_nested_scales(const QuantizedMatrix& stored, int64_t group, NestedScales& found) {
  const std::vector<uint8_t> codes = bytes_of(stored.scales);
  NestedScales expected{.range = stored.ranges.at(group), .mean = stored.mean};
  const int64_t count = std::min(kGroupBlocks, std::ssize(codes) - group * kGroupBlocks);
  std::copy_n(&codes[group * kGroupBlocks], count, expected.codes);
  CHECK(found.mean == Approx(expected.mean).epsilon(1e-6));
  CHECK(found.range == Approx(expected.range).margin(1e-6 * expected.mean));
  int64_t moved = 0;
  for (int64_t i = 0; i < count; ++i) moved += std::abs(found.codes[i] - expected.codes[i]);
  CHECK(moved <= (found.mean == expected.mean ? 0 : 1));
  found = expected;
}

void check_matrix(const TensorReader& file, const std::string& name, const QuantizedMatrix& stored) {
  const Quantization quantization{stored.type == "nf4" ? FourBitType::kNf4 : FourBitType::kFp4,
                                  stored.is_nested()};
  CHECK(std::ranges::equal(stored.levels, levels_of(quantization.type).of));
  if (quantization.nested) CHECK(std::ranges::equal(stored.scale_levels, nested_levels().of));

  std::vector<uint8_t> groups = packed(quantization, all_of(file, name + ".original")), codes, scales;
  const int64_t bytes = group_bytes(quantization.nested);
  for (int64_t group = 0; group < std::ssize(groups) / bytes; ++group) {
    uint8_t *first = &groups[group * bytes], *middle = first + kGroupCodeBytes;
    codes.insert(codes.end(), first, middle);
    scales.insert(scales.end(), middle, first + bytes);
    if (quantization.nested) check_nested_scales(stored, group, *reinterpret_cast<NestedScales*>(middle));
  }
  codes.resize(stored.codes.numel);
  CHECK((codes == bytes_of(stored.codes)));
  scales.resize(stored.scales.numel * sizeof(float));
  if (!quantization.nested) CHECK((scales == bytes_of(stored.scales)));

  const Stack stack{quantization, stored.columns, stored.columns, {stored.rows}, {stored.rows}};
  for (const DType dtype : {DType::kFp32, DType::kBf16, DType::kFp16})
    CHECK((dequantized(stack, groups, dtype) == all_of(file, name + '.' + name_of(dtype))));
}

TEST_CASE("4-bit codes, scales and values are those of bitsandbytes, with every instruction set") {
  const ScratchDir scratch;
  // bitsandbytes would spend half a minute compiling its code for odd shapes.
  run_ok({python(), source_dir() / "tests/quantization/values.py", scratch / "model.safetensors"},
         {.environment = {{"TORCHDYNAMO_DISABLE", "1"}}});
  const TensorReader file(scratch.path());
  int matrices = 0;
  for (const auto& [name, tensor] : file.tensors()) {
    if (!tensor.quantized) continue;
    ++matrices;
    CAPTURE(name);
    const std::vector<float> expected = all_of(file, name + ".fp32");
    CHECK((all_of(file, name) == expected));
    std::vector<float> tail(expected.size() / 2);
    file.read(name, std::ssize(expected) - std::ssize(tail), tail);
    CHECK(std::ranges::equal(tail, std::span(expected).last(tail.size())));
    on_each_instruction_set(
        [&, &name = name, &stored = *tensor.quantized] { check_matrix(file, name, stored); });
  }
  CHECK(matrices == 12);
}

TEST_CASE("A rank's groups are those of the whole matrix, and it reads only their elements") {
  const Quantization quantization{.nested = GENERATE(false, true)};
  const std::vector<float> matrix = normal_values<float>(11 * kGroupNumel + 77, 1);
  std::vector<uint8_t> parts;
  for (const auto& [first, end] : {std::pair(0, 1), {1, 7}, {7, 12}})
    std::ranges::copy(packed(quantization, matrix, first, end), std::back_inserter(parts));
  CHECK((parts == packed(quantization, matrix)));

  std::atomic<int64_t> numel = 0;
  const auto count = [&](int64_t /*first*/, std::span<float> values) {
    std::ranges::fill(values, 1);
    numel += std::ssize(values);
  };
  cpu::quantize(quantization, std::ssize(matrix), count, 3,
                std::span(parts).first(2 * group_bytes(quantization.nested)));
  CHECK(numel == (quantization.nested ? std::ssize(matrix) : 2 * kGroupNumel));
}

TEST_CASE("A failure to read a matrix on another thread reaches the caller of the quantizer") {
  std::vector<uint8_t> groups(20 * group_bytes(false));
  const auto fail = [](int64_t first, std::span<float> /*values*/) {
    if (first > 0) throw std::runtime_error("at " + std::to_string(first));
  };
  CHECK_THROWS_WITH(cpu::quantize({}, 20 * kGroupNumel, fail, 0, groups), "at 65536");
}

TEST_CASE("A stack's values are its matrices' values, with zeros as padding") {
  const Quantization quantization{.nested = GENERATE(false, true)};
  const int64_t columns = 203, padding = GENERATE(0, 5);
  Stack stack{quantization, columns, columns + padding};
  std::vector<uint8_t> groups;
  std::vector<float> expected;
  for (int i = 0; const int64_t rows : {101, 3, 90}) {
    const std::vector<uint8_t> own = packed(quantization, normal_values<float>(rows * columns, rows));
    groups.insert(groups.end(), own.begin(), own.end());
    stack.rows[i] = rows;
    stack.padded_rows[i++] = rows + padding;
    const std::vector<float> values =
        dequantized({quantization, columns, columns, {rows}, {rows}}, own, DType::kBf16);
    for (int64_t row = 0; row < rows; ++row) {
      std::copy_n(&values[row * columns], columns, std::back_inserter(expected));
      expected.resize(expected.size() + padding);
    }
    expected.resize(expected.size() + padding * stack.padded_columns);
  }
  CHECK((dequantized(stack, groups, DType::kBf16) == expected));
}

}  // namespace
}  // namespace strain::test
