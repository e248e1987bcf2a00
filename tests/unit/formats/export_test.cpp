#include <algorithm>
#include <nlohmann/json.hpp>

#include "tests/unit/formats/exporting.h"
#include "trainer/checkpoint/checksums.h"
#include "trainer/export/folder.h"
#include "trainer/io/folder.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;
using nlohmann::json;

// Saves a model whose only tensor is an embedding of three rows, all equal to `value`.
std::string save_model(const ScratchDir& dir, const std::string& name, float value = 1) {
  dir.write(name + "/config.json", R"({"model_type": "gpt2", "vocab_size": 3})");
  TensorWriter writer(dir.path() / name / kWeightsFile, {{"wte.weight", {3, 1}}});
  writer.append(Floats(3, value));
  writer.commit();
  return dir / name;
}

std::string save_checkpoint(const ScratchDir& dir, int step) {
  const std::string name = "run/checkpoint-" + std::to_string(step);
  std::string folder = save_model(dir, name, static_cast<float>(step));
  dir.write(name + "/optimizer/moments", "moments");
  Manifest manifest{.run = {.totals = {.steps = step}, .total_steps = 100, .batch = {1, 1, 1}}};
  for (const char* file : {"config.json", kWeightsFile, "optimizer/moments"}) {
    const std::string bytes = contents(folder + "/" + file);
    manifest.files.push_back({file, std::ssize(bytes), {checksum(bytes)}});
  }
  write_manifest(folder, manifest);
  return folder;
}

void flip_last_bit(const ScratchDir& dir, const std::string& name) {
  std::string bytes = contents(dir / name);
  bytes.back() ^= 1;
  dir.write(name, bytes);
}

// Saves a sparse file of fp32 zeros.
void save_zeros(const ScratchDir& dir, const std::string& name, int64_t numel) {
  const std::string header = safetensors_header({{"zeros", {numel}}});
  fs::resize_file(dir.write(name, header), header.size() + 4 * numel);
}

float value_in(const std::string& folder) { return read(TensorReader(folder), "wte.weight", 0, 1)[0]; }

TEST_CASE("a checkpoint that training wrote is exported as one file, with its config and tokenizer") {
  const ScratchDir dir;
  const fs::path checkpoint = source_dir() / "tests/checkpoint/format-1/checkpoint-3";
  CHECK_THAT(export_ok({checkpoint, dir.path()}).out, has("strain's checkpoint of step 3"));
  Names expected = names_in(checkpoint);
  std::erase_if(expected, [](const std::string& name) {
    return name.starts_with("model") || name == kManifestFile || name == kOptimizerFolder;
  });
  expected.emplace_back(kWeightsFile);
  std::ranges::sort(expected);
  CHECK(names_in(dir.path()) == expected);
  const TensorReader saved(checkpoint);
  const TensorReader exported(dir.path());
  REQUIRE(exported.shapes() == saved.shapes());
  for (const auto& [name, tensor] : exported.tensors())
    CHECK((stored(tensor) == stored(saved.tensors().at(name))));
}

TEST_CASE("a run exports its newest whole checkpoint, or its model once it has finished") {
  const ScratchDir dir;
  for (const int step : {9, 10, 11}) save_checkpoint(dir, step);
  flip_last_bit(dir, "run/checkpoint-11/model.safetensors");
  fs::remove_all(dir / "run/checkpoint-10/optimizer");
  CHECK_THAT(refused_export(dir / "run/checkpoint-11", dir / "a"), has("checkpoint-11/model.safetensors"));
  CHECK_THAT(export_ok({dir / "run", dir / "a"}).err, has("checkpoint-11 is damaged"));
  CHECK(value_in(dir / "a") == 10);
  CHECK(names_in(dir / "a") == Names{"config.json", kWeightsFile});

  save_model(dir, "run", 5);
  export_ok({dir / "run", dir / "b"});
  CHECK(value_in(dir / "b") == 10);
  dir.write("run/train_results.json", "{}");
  export_ok({dir / "run", dir / "c"});
  CHECK(value_in(dir / "c") == 5);

  fs::remove(dir / "run/model.safetensors");
  for (const char* step : {"9", "10"})
    flip_last_bit(dir, std::string("run/checkpoint-") + step + "/config.json");
  CHECK_THAT(refused_export(dir / "run", dir / "d"), has("all of its checkpoints are damaged"));
}

TEST_CASE("an export takes the model's own files, and no others") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model");
  dir.write("model/config.json",
            R"({"torch_dtype": "float32", "text_config": {"dtype": "float32"}, "auto_map":
      {"AutoModel": "modeling.Model", "AutoConfig": "../secret.Config", "Other": "lost.Model"}})");
  dir.write("secret.py", "");
  dir.write("model/modeling.py", "import os\nfrom .layers import Layer\n");
  dir.write("model/layers.py", "from .modeling import Model\n");
  dir.write("model/tokenizer_config.json", R"({"auto_map": {"AutoTokenizer": ["words.Tokenizer", null]}})");
  for (const char* name : {"words.py", "vocab.json", "merges.txt", "generation_config.json", "train.py",
                           "notes.txt", "additional_chat_templates/tools.jinja"}) {
    dir.write(std::string("model/") + name, name);
  }
  CHECK_THAT(export_ok({model, dir / "out", "--dtype=bf16"}).err, has("\"lost.py\""));
  CHECK(names_in(dir / "out") == Names{"additional_chat_templates", "config.json", "generation_config.json",
                                       "layers.py", "merges.txt", kWeightsFile, "modeling.py",
                                       "tokenizer_config.json", "vocab.json", "words.py"});
  CHECK(contents(dir / "out/additional_chat_templates/tools.jinja") ==
        "additional_chat_templates/tools.jinja");
  json expected = json::parse(contents(model + "/config.json"));
  expected["dtype"] = expected["torch_dtype"] = expected["text_config"]["dtype"] = "bfloat16";
  CHECK(json::parse(contents(dir / "out/config.json")) == expected);
}

TEST_CASE(
    "the model that is named supplies the files that a checkpoint lacks, with the weights' vocabulary size") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model");
  dir.write("base/config.json", R"({"vocab_size": 2})");
  dir.write("base/vocab.txt", "base");
  dir.write("base/generation_config.json", "base");
  dir.write("own/vocab.txt", "own");
  const Command base{"--model_name_or_path", dir / "base"};
  export_ok(Command{model, dir / "a"} + base);
  CHECK(json::parse(contents(dir / "a/config.json"))["model_type"] == "gpt2");
  CHECK(contents(dir / "a/vocab.txt") == "base");
  CHECK(contents(dir / "a/generation_config.json") == "base");

  fs::remove(model + "/config.json");
  CHECK_THAT(export_ok(Command{model, dir / "b", "--tokenizer_name", dir / "own"} + base).err,
             has("has 3 rows"));
  CHECK(json::parse(contents(dir / "b/config.json")) == json{{"vocab_size", 3}, {"dtype", "float32"}});
  CHECK(contents(dir / "b/vocab.txt") == "own");
  CHECK_THAT(refused_export(model, dir / "c", {"--tokenizer_name", model}), has("has no tokenizer"));
}

TEST_CASE("shards are cut as transformers cuts them, with every tensor aligned") {
  const ScratchDir dir;
  TensorWriter writer(dir / "a.safetensors",
                      {{"a", {3}, "BOOL"}, {"b", {1}, "I64"}, {"c", {11}}, {"d", {4}}, {"e", {1}}});
  writer.append_stored(std::as_bytes(std::span("\1\0\1", 3)));
  writer.append_stored(std::as_bytes(std::span("12345678", 8)));
  writer.append(Floats(16, 2));
  writer.commit();
  export_ok({dir / "a.safetensors", dir / "out", "--dtype=fp16", "--max_shard_size=20"});
  const auto shard = [](int index) { return "model-0000" + std::to_string(index) + "-of-00003.safetensors"; };
  CHECK(json::parse(contents(dir.path() / "out" / kWeightsIndexFile)) ==
        json{{"metadata", {{"total_size", 43}}},
             {"weight_map",
              {{"a", shard(2)}, {"b", shard(2)}, {"c", shard(1)}, {"d", shard(2)}, {"e", shard(3)}}}});
  const TensorReader reader(dir / "out");
  for (const auto& [name, tensor] : reader.tensors())
    CHECK(tensor.offset_bytes % dtype_bytes(tensor.dtype) == 0);
  CHECK(stored(reader.tensors().at("b")) == "12345678");
  CHECK(read(reader, "d", 0, 4) == Floats(4, 2));
}

TEST_CASE("an export reads more files than the soft limit allows") {
  const ScratchDir dir;
  std::map<std::string, std::string> files;
  for (int i = 0; i < 100; ++i) {
    const std::string name = std::to_string(i);
    dir.write(files[name] = name + ".safetensors", safetensors_header({{name, {0}}}));
  }
  dir.write(kWeightsIndexFile, weights_index(files, 0));
  CHECK_THAT(run(Command{"prlimit", "--nofile=64:64"} + export_command({dir.path(), dir / "out"})).err,
             has("ulimit -n"));
  run_ok(Command{"prlimit", "--nofile=64:"} + export_command({dir.path(), dir / "out"}));
  CHECK(TensorReader(dir / "out").shapes().size() == 100);
}

TEST_CASE("a link that leads out of a model's folder is followed only on request") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model");
  dir.write("model/config.json", R"({"auto_map": {"AutoModel": "code.Model"}})");
  for (const char* name : {"model/vocab.txt", "model/code.py", "model/additional_chat_templates/a.jinja"})
    dir.write(name, "private");
  const std::string name =
      GENERATE("config.json", "model.safetensors", "vocab.txt", "code.py", "additional_chat_templates");
  const auto move_behind_link = [&](const std::string& place) {
    fs::create_directories(fs::path(dir / place).parent_path());
    fs::rename(fs::canonical(model + "/" + name), dir / place);
    fs::remove(model + "/" + name);
    fs::create_symlink(dir / place, model + "/" + name);
  };

  move_behind_link("model/kept/here");
  export_ok({model, dir / "inside"});

  move_behind_link("model-2/there");
  const std::string refusal = refused_export(model, dir / "out");
  CHECK_THAT(refusal, has(name) && has("model-2/there") && has("STRAIN_FOLLOW_LINKS=1"));
  run_ok(export_command({model, dir / "out"}), {.environment = {{"STRAIN_FOLLOW_LINKS", "1"}}});
  CHECK(contents(dir / "out/vocab.txt") == "private");
}

TEST_CASE("a link to a blob in a hub cache is followed, and a link to any other file there is refused") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "cache/snapshots/commit");
  fs::create_symlink(dir.write("cache/blobs/" + std::string(40, 'a'), "words"), model + "/vocab.txt");
  // huggingface_hub may keep a large file once for all repositories.
  const std::string shared = dir.write("blobs/bb/" + std::string(64, 'b'), ""),
                    blob = dir / "cache/blobs/weights";
  fs::rename(model + "/model.safetensors", shared);
  fs::create_symlink(shared, blob);
  fs::create_symlink(blob, model + "/model.safetensors");
  export_ok({model, dir / "out"});
  CHECK(contents(dir / "out/vocab.txt") == "words");

  fs::create_symlink(dir.write("cache/blobs/other", "{}"), model + "/tokenizer.json");
  CHECK_THAT(run({build_dir() / "bin/strain", "tokenize", "--tokenizer_name", model}).err,
             has("tokenizer.json: it is a link that leads out"));
}

TEST_CASE("an export replaces nothing") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model");
  const std::string other = save_model(dir, "other", 2);
  fs::create_directory_symlink(model, dir / "link");
  CHECK_THAT(refused_export(model, dir / "link/"), has("both the checkpoint and the destination"));
  CHECK_THAT(refused_export(model + "/model.safetensors", model), has("already holds"));
  CHECK_THAT(refused_export(model, other), has("already holds \"config.json\""));
  CHECK_THAT(refused_export(model, other + "/config.json"), has("cannot write a folder there"));
  CHECK(value_in(model) == 1);
  CHECK(value_in(other) == 2);
  {
    const StagedFolder running(dir / "out");
    CHECK_THAT(refused_export(model, dir / "out"), has("another export is writing there"));
    CHECK(fs::exists(running.stage()));
  }
  dir.write("out/.gitignore", "");
  export_ok({model, dir / "out"});
  CHECK(names_in(dir / "out") == Names{".gitignore", "config.json", kWeightsFile});
}

TEST_CASE("an export removes only what a killed export left, unless that is its own source") {
  const ScratchDir dir;
  const std::string left = save_model(dir, "out/.strain-export-0123abcd");
  for (const char* name :
       {"out/.strain-export-notes/a", "out/.strain-export-00000000", "out/.strain-export-11111111/a"})
    dir.write(name, "");
  export_ok({left, dir / "out"});
  CHECK(names_in(dir / "out") == Names{".strain-export-00000000", ".strain-export-0123abcd",
                                       ".strain-export-notes", "config.json", kWeightsFile});
  CHECK(value_in(left) == 1);
}

TEST_CASE("an export that fails or is killed leaves nothing under a final name") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model", 1e5);
  CHECK_THAT(refused_export(model, dir / "out", {"--dtype=fp16"}), has("\"wte.weight\" holds 100000"));
  save_zeros(dir, "model/model.safetensors", 1 << 25);
  const Outcome full = run(Command{"prlimit", "--fsize=1000000"} + export_command({model, dir / "out"}));
  CHECK_THAT(full.err, has("File too large"));
  CHECK_FALSE(fs::exists(dir / "out"));

  // The export blocks when it reads this pipe, which is after it has written config.json.
  run_ok({"mkfifo", model + "/generation_config.json"});
  const char* kill_midway =
      R"("${@:2}" & until compgen -G "$1/.strain*/config.json"; do sleep 0.05; done; kill -9 $!; wait)";
  run_ok(Command{"bash", "-c", kill_midway, "-", dir / "out"} + export_command({model, dir / "out"}));
  CHECK_THAT(names_in(dir / "out").at(0), has(".strain-export-"));
  CHECK(names_in(dir / "out").size() == 1);
  fs::remove(model + "/generation_config.json");
  export_ok({save_model(dir, "model"), dir / "out"});
  CHECK(names_in(dir / "out") == Names{"config.json", kWeightsFile});
}

TEST_CASE("what cannot be exported is refused with the cause") {
  const ScratchDir dir;
  const std::string model = save_model(dir, "model");
  CHECK_THAT(refused_export(dir / "absent", dir / "out"), has(dir / "absent") && has("No such file"));
  CHECK_THAT(refused_export(dir.path(), dir / "out"), has("neither a model's weights nor a checkpoint's"));
  for (const char* tag : {"../model", "/", ""}) {
    dir.write("zero/latest", tag);
    CHECK_THAT(refused_export(dir / "zero", dir / "out"), has("does not name a folder beside it"));
  }
  CHECK_THAT(refused_export(dir.write("none.safetensors", safetensors_header({})), dir / "out"),
             has("no tensors"));
  dir.write("model/config.json", R"({"quantization_config": {"bits": 4}})");
  CHECK_THAT(refused_export(model, dir / "out"), has("quantised"));
  // With strides of zero, one stored value expands to a petabyte.
  tensor_oracle({"save_vast_view", dir / "vast.bin"});
  CHECK_THAT(refused_export(dir / "vast.bin", dir / "out"), has("Free some space"));
}

TEST_CASE("an export's memory does not grow with its tensors") {
  const ScratchDir dir;
  const auto peak_kib = [&](const std::string& name, int64_t numel, const char* dtype) {
    save_zeros(dir, name + ".safetensors", numel);
    run_ok(Command{"time", "--format=%M", "--output", dir / "peak"} +
           export_command({dir / (name + ".safetensors"), dir / name, "--dtype", dtype}));
    return std::stoll(contents(dir / "peak"));
  };
  const int64_t least = peak_kib("tiny", 1, "fp32");
  CHECK(peak_kib("copied", 1 << 25, "fp32") - least < 16 << 10);
  CHECK(peak_kib("rounded", 1 << 25, "bf16") - least < 16 << 10);
}

}  // namespace
}  // namespace strain::test
