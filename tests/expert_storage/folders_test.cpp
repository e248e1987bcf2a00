// The experts' tensors in files.
#include <fmt/core.h>

#include <bit>

#include "tests/gpu/tiny_models.h"
#include "tests/support/catch.h"
#include "tests/support/launch.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/formats/tensor_writer.h"

namespace strain::test {
namespace {

// Writes a safetensors file, with `filling` in every byte.
void write_filled(const std::filesystem::path& file, const std::vector<TensorShape>& tensors,
                  int filling = 0) {
  TensorWriter writer(file, tensors);
  for (const TensorShape& tensor : tensors) {
    writer.append_stored(std::vector(checked_numel(tensor.shape).value() * dtype_bytes(tensor.dtype),
                                     static_cast<std::byte>(filling)));
  }
  writer.commit();
}

}  // namespace

TEST_CASE("Experts load in every layout and in 4 bits, and are saved as their family is published") {
  const TinyModel files("llama");
  run_ok(Command{python(), source_dir() / "tests/expert_storage/folders.py", files.path(),
                 build_dir() / "bin/strain"} +
             mpirun(3),
         {.environment = {{"STRAIN_DATA_CACHE", files / "cache"}}, .deadline = std::chrono::seconds(550)});
  const auto reports = nlohmann::json::parse(contents(files / "report.json"));
  REQUIRE(reports.size() == 3);
  for (const auto& family : reports.items()) {
    INFO(family.key());
    for (const auto& loss : family.value().at("losses").items()) {
      INFO(loss.key());
      CHECK(loss.value()[0].get<double>() == Approx(loss.value()[1].get<double>()).epsilon(1e-6));
    }
    CHECK(family.value().at("effect_of_4_bits") > 1e-4);
    for (const auto& folder : family.value().at("written").items()) {
      INFO(folder.key());
      CHECK(folder.value().at("is_same") == true);
      CHECK(folder.value().at("complaints") == nlohmann::json::array());
    }
  }
  for (const char* folder : {"out", "out/checkpoint-1", "export"})
    CHECK_THAT(contents(files.path() / "gpt_oss" / folder / "config.json"), !has("quantization_config"));
}

TEST_CASE(
    "A padded GPU resumes from experts that the CPU saved apart, and a damaged folder is refused by name") {
  const TinyModel model("mixtral", {{"hidden_size", 60},
                                    {"intermediate_size", 21},
                                    {"head_dim", 8},
                                    {"num_local_experts", 3},
                                    {"num_experts_per_tok", 2}});
  const Figures expected = model.train(on_cpu(), "out", {"--save_strategy=steps", "--save_steps=2"});
  const Figures resumed = model.train(
      on_gpu(), "out", {"--resume_from_checkpoint", model / "out/checkpoint-2", "--zero_stage=3"});
  CHECK(apart(resumed, expected).loss < 1e-6);

  const TensorReader saved(model / "out");
  const std::string module = "model.layers.1.block_sparse_moe.experts.", last = module + "2.w3.weight";
  std::vector<TensorShape> others;
  for (const auto& [name, shape] : saved.shapes()) {
    if (name != last) others.push_back({name, shape});
  }
  const auto refusal_with = [&](std::vector<TensorShape> tensors) {
    tensors.insert(tensors.end(), others.begin(), others.end());
    write_filled(model / kWeightsFile, tensors);
    return model.run(on_cpu(), {"generate", "--model_name_or_path", model.path(), "--prompt=ba"}).err;
  };
  CHECK_THAT(refusal_with({}), has(fmt::format("there is no tensor \"{}\"", last)));
  CHECK_THAT(refusal_with({{last, {60, 21}}}), has(last) && has("gives [21, 60]"));
  CHECK_THAT(refusal_with({{last, {21, 60}}, {module + "3.w1.weight", {21, 60}}}),
             has("no place for") && has("3.w1"));
  CHECK_THAT(refusal_with({{last, {21, 60}}, {module + "gate_up_proj", {3, 42, 60}}}),
             has("the same experts twice"));
}

TEST_CASE("An adapter that has one expert's matrix as a linear layer can be merged, but not applied") {
  const TinyModel model("mixtral");
  model.train(on_cpu(), "base", {"--max_steps=2"});
  const std::string module = "model.layers.0.block_sparse_moe.experts.1.w2",
                    key = "base_model.model." + module;
  const nlohmann::json config{{"peft_type", "LORA"},
                              {"r", 1},
                              {"lora_alpha", 1},
                              {"target_modules", {"w2"}},
                              {"base_model_name_or_path", model / "base"}};
  model.write("old/adapter_config.json", config.dump());
  write_filled(model / "old/adapter_model.safetensors",
               {{key + ".lora_A.weight", {1, 96}}, {key + ".lora_B.weight", {64, 1}}}, 0x3f);
  CHECK_THAT(model.run(on_cpu(), {"generate", "--model_name_or_path", model / "old", "--prompt=ba"}).err,
             has("Merge the adapter with strain export"));

  model.run_ok({}, {"export", model / "old", model / "merged"});
  float before = 0, after = 0;
  TensorReader(model / "base").read(module + ".weight", 7, {&before, 1});
  TensorReader(model / "merged").read(module + ".weight", 7, {&after, 1});
  const auto filling = std::bit_cast<float>(0x3f3f3f3f);
  CHECK(after - before == Approx(filling * filling));
}

TEST_CASE("MXFP4 tensors whose parts do not fit together are refused") {
  const ScratchDir folder;
  const auto read_first = [&](const std::vector<TensorShape>& tensors, int filling) {
    write_filled(folder / kWeightsFile, tensors, filling);
    float value = 0;
    TensorReader(folder.path()).read("a", 0, {&value, 1});
    return value;
  };
  const TensorShape blocks{"a_blocks", {2, 3, 1, 16}, "U8"}, scales{"a_scales", {2, 3, 1}, "U8"};
  // The byte 0x7d is the exponent -2, and its low half is the code of -3.
  CHECK(read_first({blocks, scales}, 0x7d) == -0.75F);
  CHECK_THROWS_WITH(read_first({blocks, scales}, 0xff), has("a scale is not a number"));
  CHECK_THROWS_WITH(read_first({blocks}, 0), has("it has no scales"));
  CHECK_THROWS_WITH(read_first({blocks, {"a_scales", {3, 2, 1}, "U8"}}, 0), has("16 bytes for each"));
  CHECK_THROWS_WITH(read_first({blocks, {"a_scales", {2, 3, 1}, "F32"}}, 0), has("not an array of bytes"));
  CHECK_THROWS_WITH(read_first({{"a", {1}}, blocks, scales}, 0), has("a second time"));
}

}  // namespace strain::test
