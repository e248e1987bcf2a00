// Folders that bitsandbytes has quantized, written by hand so that each part can be wrong.
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/support/files.h"
#include "trainer/formats/tensor_reader.h"

namespace strain::test {
namespace {

constexpr const char* kMatrix = "h.0.mlp.c_fc.weight";

// Holds a matrix of 2 by 3, whose codes count from 1 and whose values are ten times their codes.
struct SmallFolder : ScratchDir {
  nlohmann::json state{{"quant_type", "nf4"}, {"blocksize", 64}, {"shape", {2, 3}}};
  std::map<std::string, std::string> bytes{{"", "\x12\x34\x56"}};
  std::map<std::string, std::vector<float>> floats{
      {".absmax", {10}}, {".quant_map", {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}}};

  std::vector<float> values() {
    bytes.try_emplace(".quant_state.bitsandbytes__nf4", state.dump());
    std::vector<TensorShape> shapes;
    std::string body;
    for (const auto& [suffix, part] : bytes) {
      shapes.push_back({kMatrix + suffix, {std::ssize(part)}, "U8"});
      body += part;
    }
    for (const auto& [suffix, part] : floats) {
      shapes.push_back({kMatrix + suffix, {std::ssize(part)}});
      body.append(reinterpret_cast<const char*>(part.data()), part.size() * sizeof(float));
    }
    const TensorReader reader(write("model.safetensors", safetensors_header(shapes) + body));
    CHECK(reader.shapes().size() == 1);
    std::vector<float> found(6);
    reader.read(kMatrix, 0, found);
    return found;
  }
};

TEST_CASE("A quantized Conv1D layer is read in the orientation of the model's own tensor") {
  SmallFolder folder;
  folder.write("config.json", R"({"model_type": "gpt_bigcode"})");
  CHECK(folder.values() == std::vector<float>{10, 20, 30, 40, 50, 60});
  folder.write("config.json", R"({"model_type": "gpt2"})");
  CHECK(folder.values() == std::vector<float>{10, 40, 20, 50, 30, 60});
}

TEST_CASE("A damaged 4-bit tensor is refused with its name and the cause") {
  const auto check = [](const std::string& cause, const std::function<void(SmallFolder&)>& damage) {
    SmallFolder folder;
    damage(folder);
    CHECK_THROWS_WITH(folder.values(), has("model.safetensors: ") && has(kMatrix) && has(cause));
  };
  check("not a JSON object", [](SmallFolder& f) { f.bytes[".quant_state.bitsandbytes__nf4"] = "{"; });
  check(R"("int4" as "quant_type")", [](SmallFolder& f) { f.state["quant_type"] = "int4"; });
  check(R"(0 as "blocksize")", [](SmallFolder& f) { f.state["blocksize"] = 0; });
  check(R"([2,-3] as "shape")", [](SmallFolder& f) { f.state["shape"] = {2, -3}; });
  check("the 4 bytes that its shape needs", [](SmallFolder& f) { f.state["shape"] = {2, 4}; });
  check("there is no", [](SmallFolder& f) { f.floats.erase(".absmax"); });
  check("its absmax has 2 elements", [](SmallFolder& f) { f.floats[".absmax"] = {1, 2}; });
  check(R"(needs 1 of "U8")", [](SmallFolder& f) { f.state["nested_offset"] = 0.5; });
  check("its absmax is not finite", [](SmallFolder& f) { f.floats[".absmax"] = {NAN}; });
  check("its quant_map is not finite", [](SmallFolder& f) { f.floats[".quant_map"][3] = INFINITY; });
}

}  // namespace
}  // namespace strain::test
