#include "trainer/formats/tensor_reader.h"
#include "trainer/formats/tensor_writer.h"

#include <bit>
#include <cmath>

#include "tests/support/catch.h"
#include "tests/unit/formats/fixtures.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::string file_of(const std::string& header, const std::string& data) {
  const uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets,
                  const std::string& dtype = "F32") {
  return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape + ",\"data_offsets\":" + offsets +
         "}";
}

void save(const fs::path& file, const std::string& name, const Floats& values) {
  TensorWriter writer(file, {{name, {std::ssize(values)}}});
  writer.append(values);
  writer.commit();
}

TEST_CASE("the safetensors library reads what is written in pieces") {
  const ScratchDir dir;
  TensorWriter writer(dir / "model.safetensors", {{"z", {2, 2}}, {"empty", {0}}, {"scalar", {}}, {"a", {2}}});
  writer.append(Floats{1, 2, 3});
  writer.append(Floats{4, 5, 6, 7});
  CHECK_FALSE(fs::exists(dir / "model.safetensors"));
  writer.commit();
  CHECK(tensor_oracle({"describe_tensors", dir / "model.safetensors"}) ==
        "[('format', 'pt'), ('strain_format', '1')]\n"
        "a [6.0, 7.0]\nempty []\nscalar 5.0\nz [[1.0, 2.0], [3.0, 4.0]]\n");

  const TensorReader reader(dir.path());
  CHECK(reader.shapes().at("z") == std::vector<int64_t>{2, 2});
  CHECK(read(reader, "z", 1, 2) == Floats{2, 3});
  CHECK_THROWS_WITH(read(reader, "z", 3, 2), has("has 4 elements"));
  CHECK_THROWS_WITH(read(reader, "y", 0, 1), has("no tensor \"y\""));
  fs::resize_file(reader.path(), fs::file_size(reader.path()) - 1);
  CHECK_THROWS_WITH(read(reader, "a", 0, 2), has("the file ends early"));
}

TEST_CASE("a writer that gets too few or too many values leaves no file") {
  const ScratchDir dir;
  {
    TensorWriter writer(dir / "a", {{"a", {2}}});
    writer.append(Floats{1});
    CHECK_THROWS_WITH(writer.append(Floats{2, 3}), has("given 2 values where 1 remain"));
    CHECK_THROWS_WITH(writer.commit(), has("1 values are missing"));
  }
  CHECK_THROWS_WITH(TensorWriter(dir / "a", {{"a", {1}}, {"a", {1}}}), has("two tensors"));
  CHECK(fs::is_empty(dir.path()));
}

TEST_CASE("every fp16 value widens as in NumPy") {
  const ScratchDir dir;
  tensor_oracle({"save_every_half", dir / "a"});
  const TensorReader reader(dir / "a");
  const auto is_same = [](float a, float b) {
    return std::isnan(a) ? std::isnan(b) : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
  };
  CHECK(std::ranges::equal(read(reader, "fp16", 0, 1 << 16), read(reader, "fp32", 0, 1 << 16), is_same));
  CHECK_THROWS_WITH(read(reader, "positions", 0, 3), has("stored as \"I64\""));
}

TEST_CASE("a long range of bf16 values widens from any offset") {
  std::string data;
  for (int i = 0; i < 100'000; ++i) data += "\x80\x3F\x20\xC0\x49\x40";
  const ScratchDir dir;
  const TensorReader reader(
      dir.write("a", file_of("{" + entry("a", "[300000]", "[0,600000]", "BF16") + "}", data)));
  const Floats values = read(reader, "a", 1, 299'999);
  const Floats cycle{-2.5F, 3.140625F, 1.0F};
  size_t wrong = 0;
  for (size_t i = 0; i < values.size(); ++i) wrong += values[i] == cycle[i % 3] ? 0 : 1;
  CHECK(wrong == 0);
}

TEST_CASE("a damaged safetensors file is refused with the cause") {
  const std::string eight(8, 'x');
  const std::string a = "{" + entry("a", "[2]", "[0,8]");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "it is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"},
      {"<!DOCTYPE html>", "does not start with a header"},
      {std::string(8, '\xFF') + "{}", "its header claims"},
      {file_of(a, eight), "not valid JSON"},
      {file_of(a + "," + entry("a", "[4]", "[0,8]", "F16") + "}", eight), "not valid JSON"},
      {file_of(a + ",\"__metadata__\":" + std::string(200, '[') + std::string(200, ']') + "}", eight),
       "not valid JSON"},
      {file_of(a + "}", "xxxxx"), "need 8 bytes, and it holds 5"},
      {file_of(a + "}", eight + "x"), "need 8 bytes, and it holds 9"},
      {file_of(a + "," + entry("b", "[1]", "[4,8]") + "}", eight), "overlap"},
      {file_of("{" + entry("a", "[1]", "[4,8]") + "}", eight), "a gap"},
      {file_of("{" + entry("a", "[3]", "[0,8]") + "}", eight), "disagree"},
      {file_of("{" + entry("a", "[4294967296,4294967296]", "[0,0]") + "}", ""), "disagree"},
      {file_of("{" + entry("a", "[-2]", "[0,8]") + "}", eight), "lacks a valid"},
      {file_of("{" + entry("a", "[2]", "[0,18446744073709551615]") + "}", eight), "lacks a valid"},
      {file_of(R"({"a":7})", ""), "lacks a valid"},
      {file_of(R"({"__metadata__":{"strain_format":"2"}})", ""), "Upgrade strain"},
  };
  const ScratchDir dir;
  for (const auto& [bytes, cause] : cases) {
    CHECK_THROWS_WITH(TensorReader(dir.write("a", bytes)), has(dir / "a") && has(cause));
  }
}

TEST_CASE("a sharded model is read through an index that stays in its folder") {
  const ScratchDir dir;
  save(dir / "1.safetensors", "a", {1, 2});
  save(dir / "2.safetensors", "b", {3});
  save(dir / "again.safetensors", "a", {4});
  const auto open_with = [&](const std::string& second) {
    dir.write(kWeightsIndexFile, R"({"weight_map": {"a": "1.safetensors", "b": )" + second + "}}");
    return TensorReader(dir.path());
  };
  const TensorReader reader = open_with("\"2.safetensors\"");
  CHECK(read(reader, "a", 0, 2) == Floats{1, 2});
  CHECK(read(reader, "b", 0, 1) == Floats{3});
  CHECK_THROWS_WITH(open_with("\"3.safetensors\""), has("3.safetensors: cannot read the weights"));
  CHECK_THROWS_WITH(open_with("\"again.safetensors\""), has("\"a\" is also in"));
  CHECK_THROWS_WITH(open_with("\"../2.safetensors\""), has("not a plain file"));
  CHECK_THROWS_WITH(open_with('"' + dir / "2.safetensors" + '"'), has("not a plain file"));
  CHECK_THROWS_WITH(open_with("2"), has("weight_map"));
}

TEST_CASE("a folder's weights are safetensors where it has both kinds") {
  const ScratchDir dir;
  CHECK_FALSE(has_weights(dir.path()));
  CHECK_THROWS_WITH(TensorReader(dir.path()), has("the folder has no weights"));
  dir.write(kTorchWeightsFile, "");
  CHECK(has_weights(dir.path()));
  CHECK_THROWS_WITH(TensorReader(dir.path()), has(kTorchWeightsFile));
  save(dir / kWeightsFile, "a", {1});
  CHECK(TensorReader(dir.path()).path() == dir / kWeightsFile);
}

TEST_CASE("values are rounded to 16 bits as in torch") {
  const ScratchDir dir;
  tensor_oracle({"save_roundings", dir / "expected"});
  const TensorReader expected(dir / "expected");
  for (const std::string dtype : {"BF16", "F16"}) {
    const StoredTensor& rounded = expected.tensors().at(dtype);
    TensorWriter writer(dir / "a", {{"a", rounded.shape, dtype}, {"nan", {}, dtype}});
    Floats values = read(expected, "wide " + dtype, 0, rounded.numel);
    values.push_back(NAN);
    writer.append(values);
    writer.commit();
    const TensorReader reader(dir / "a");
    CHECK((stored(reader.tensors().at("a")) == stored(rounded)));
    CHECK(std::isnan(read(reader, "nan", 0, 1)[0]));
  }
}

TEST_CASE("a finite value that would round to infinity is refused by name") {
  const ScratchDir dir;
  TensorWriter fp16(dir / "a", {{"a", {1}, "F16"}, {"b", {2}, "F16"}});
  fp16.append(Floats{std::nextafter(65520.F, 0.F)});
  CHECK_THROWS_WITH(fp16.append(Floats{1, -65520}), has("\"b\" holds -65520, which is too large for fp16"));
  TensorWriter bf16(dir / "b", {{"a", {2}, "BF16"}});
  bf16.append(Floats{std::nextafter(0x1.ffp127F, 0.F)});
  CHECK_THROWS_WITH(bf16.append(Floats{0x1.ffp127F}), has("too large for bf16"));
}

}  // namespace
}  // namespace strain::test
