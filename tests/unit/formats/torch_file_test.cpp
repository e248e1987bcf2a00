#include "trainer/formats/torch_file.h"

#include <random>

#include "runtime/error.h"
#include "tests/support/catch.h"
#include "tests/unit/formats/fixtures.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

// Wraps a pickle in torch's legacy format. The file has no storages unless `rest` lists some.
std::string legacy_file(const std::string& pickle, const std::string& rest = "].") {
  return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.M\xe9\x03.}U\x0dlittle_endian\x88s." +
         pickle + rest;
}

std::string repeated(const std::string& text, int64_t times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

void check_ranges(const StoredTensor& tensor, const StoredTensor& expected) {
  INFO(tensor.name);
  REQUIRE(tensor.dtype == expected.dtype);
  CHECK((stored(tensor) == stored(expected)));
  std::mt19937_64 chance(0);
  for (int trial = 0; trial < 8; ++trial) {
    const int64_t first = std::uniform_int_distribution<int64_t>(0, tensor.numel)(chance);
    const int64_t count = std::uniform_int_distribution<int64_t>(0, tensor.numel - first)(chance);
    CHECK((stored(tensor, first, count) == stored(expected, first, count)));
  }
}

// Returns how many randomly damaged copies are refused. Each copy must either throw an Error or give tensors
// that can be read to their end.
int count_refused_mutations(const ScratchDir& dir, const std::string& whole, int trials) {
  std::mt19937 chance(0);
  int refused = 0;
  for (int trial = 0; trial < trials; ++trial) {
    std::string bytes = whole;
    for (int i = 0; i <= trial % 3; ++i) bytes[chance() % bytes.size()] = static_cast<char>(chance());
    if (trial % 10 == 0) bytes.resize(chance() % bytes.size());
    StoredTensors tensors;
    try {
      tensors = TensorReader(dir.write("mutated.bin", bytes)).tensors();
    } catch (const Error&) {
      ++refused;
    }
    for (const auto& [name, tensor] : tensors) {
      const int64_t count = std::min<int64_t>(tensor.numel, 1000);
      if (dtype_bytes(tensor.dtype) != 0) stored(tensor, tensor.numel - count, count);
    }
  }
  return refused;
}

TEST_CASE("any range of the tensors that torch saves is read, in both of its formats") {
  const ScratchDir dir;
  tensor_oracle({"save_torch_files", dir.path()});
  const TensorReader expected(dir / "expected.safetensors");
  REQUIRE(expected.shapes().size() == 54);
  for (const char* name : {"zip2.bin", "zip5.bin", "legacy2.bin", "legacy5.bin", ""}) {
    INFO(name);
    const TensorReader reader(dir / name);
    REQUIRE(reader.shapes() == expected.shapes());
    for (const auto& [key, tensor] : reader.tensors()) check_ranges(tensor, expected.tensors().at(key));
    CHECK(read(reader, "bf16", 2, 11) == read(expected, "bf16", 2, 11));
    CHECK_THROWS_WITH(read(reader, "positions", 0, 1), has("\"positions\" is stored as \"I64\""));
    CHECK_THROWS_WITH(read(reader, "mask", 0, 1), has("\"mask\" is stored as \"BOOL\""));
  }
  const TensorReader beyond_4_gib(dir / "zip64.bin");
  CHECK(read(beyond_4_gib, "first", 1 << 30, 2) == Floats{1.5, -2});
  CHECK(read(beyond_4_gib, "last", 0, 2) == Floats{1.5, -2});
}

TEST_CASE("a torch file runs no code, and one that is not plain tensors is refused with the cause") {
  const ScratchDir dir;
  tensor_oracle({"save_bad_torch_files", dir.path()});
  const std::string zip = contents(dir / "zip.bin");
  const std::string legacy = contents(dir / "legacy.bin");
  dir.write("cut-zip.bin", zip.substr(0, zip.size() / 2));
  dir.write("cut-legacy.bin", legacy.substr(0, legacy.size() - 1));
  dir.write("empty.bin", "");
  dir.write("pointer.bin", "version https://git-lfs.github.com/spec/v1\n");
  dir.write("page.bin", "<!DOCTYPE html>");
  for (const auto& [name, cause] : std::map<std::string, std::string>{
           {"command.bin", "\"weight\" is a \"posix.mkdir\", not a plain tensor"},
           {"module.bin", "is a \"torch.nn.modules.linear.Linear\", where a dictionary should be"},
           {"nested.bin", "\"state_dict\" is a dictionary, not a plain tensor"},
           {"sparse.bin", "_rebuild_sparse_tensor"},
           {"negated.bin", "a negated or conjugate view"},
           {"numbered.bin", "is not a name"},
           {"deflated.bin", "is compressed"},
           {"big.bin", "big-endian"},
           {"short.bin", "\"plain\" lies outside its storage"},
           {"absent.bin", "the values of \"plain\" are missing"},
           {"other.bin", "no data.pkl"},
           {"cut-zip.bin", "cut short"},
           {"cut-legacy.bin", "cut short"},
           {"empty.bin", "it is empty"},
           {"pointer.bin", "git lfs pull"},
           {"page.bin", "does not start as"}}) {
    CHECK_THROWS_WITH(TensorReader(dir / name), has(dir / name) && has(cause));
  }
  CHECK_THROWS_WITH(read(TensorReader(dir / "fp8.bin"), "weight", 0, 1), has("stored as \"F8_E4M3\""));
  CHECK(read(TensorReader(dir / "attribute.bin"), "scalar", 0, 1) == Floats{2.5});
  CHECK_FALSE(fs::exists(dir / "ran"));
  CHECK(count_refused_mutations(dir, zip, 1000) > 100);
  CHECK(count_refused_mutations(dir, legacy, 1000) > 100);
}

TEST_CASE("a file from Python 2 and torch 0.3 is read") {
  // This file has an OrderedDict made from pairs, byte strings as names, and a storage that is a view from
  // element 1 on.
  const std::string pickle =
      "ccollections\nOrderedDict\n]](U\1wctorch._utils\n_rebuild_tensor\n("
      "(U\7storagectorch.cuda\nFloatStorage\nU\1kU\6cuda:0K\3U\1vK\1K\2\x87tQ"
      "\x8a\0I2\n\x85K\1\x85tRea\x85R."s;
  const std::string storages = "]U\1ka.\3\0\0\0\0\0\0\0"s + "\0\0\0\0\0\0\x80\x3f\0\0\0\x40"s;
  const ScratchDir dir;
  CHECK(read(TensorReader(dir.write("a.bin", legacy_file(pickle, storages))), "w", 0, 2) == Floats{1, 2});
}

TEST_CASE("a pickle that is malformed or beyond a limit is refused") {
  const ScratchDir dir;
  const std::string long_tuple = "(" + repeated("N", 100'000) + "tq\1";
  for (const auto& [pickle, cause] : std::vector<std::pair<std::string, std::string>>{
           {"}\xff", "unknown instruction 0xff"},
           {"}(s.", "lacks a value"},
           {"}t.", "lacks a mark"},
           {"}(Nu.", "misplaces an item"},
           {"h\7.", "a value that it does not have"},
           {"\x8d\xff\xff\xff\xff\xff\xff\xff\x7f", "its pickle is cut short"},
           {"}q\1U\1ah\1s.", "\"a\" is a dictionary"},
           {repeated("(", kMaxPickleNesting + 1), "limit of 1000 levels"},
           {"N" + repeated("\x85", 500'000) + ".", "is a list, where a dictionary should be"},
           {"Nq\1" + repeated("h\1", kMaxPickleInstructions), "limit of 5000000 instructions"},
           {long_tuple + repeated("h\1Q", 100'000), "limit of 5000000 instructions"},
           {"}(" + repeated("NN", kMaxTensorsInFile + 1) + "u.", "limit of 200000 tensors"}}) {
    CHECK_THROWS_WITH(TensorReader(dir.write("a.bin", legacy_file(pickle))),
                      has(dir / "a.bin") && has(cause));
  }
}

}  // namespace
}  // namespace strain::test
