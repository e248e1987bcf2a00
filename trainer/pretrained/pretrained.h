#pragma once

#include <map>

#include "trainer/generate/decoding.h"
#include "trainer/models/fields.h"
#include "trainer/models/model.h"
#include "trainer/pretrained/adapter.h"
#include "trainer/pretrained/locate.h"
#include "trainer/pretrained/other_weights.h"
#include "trainer/pretrained/special_ids.h"
#include "trainer/pretrained/wrapper.h"
#include "trainer/tokenizer/tokenizer.h"

namespace strain {

class Task;

// Returns the generation_config.json of a model's folder, if it has one.
std::optional<Fields> generation_config(const std::filesystem::path& home);

// A model's files, opened and checked against each other. No weights are loaded yet.
struct Pretrained {
  // `seed` is for the weights of a new model.
  Pretrained(ModelPaths where, const ModelFlags& flags, const Task* task, uint64_t seed);

  // Returns the files that make trained weights a Hugging Face or PEFT folder, by name: config.json, the
  // tokenizer's files and the like. It reads some from the model's folder, which the run may later overwrite,
  // so call it once and early.
  std::map<std::string, std::string> model_assets() const;

  // Returns the model's generation settings, with the user's choices applied.
  Decoding decoding(const DecodingChoices& choices) const;

  ModelPaths files;
  Tokenizer tokenizer;
  Fields config{""};  // the configuration that the model trains with; of a wrapper, its text model's
  Model model;
  WeightSource weights;  // as the run began, with any adapter's
  std::optional<AttachedAdapter> adapter;
  std::string base_digest;         // identifies the stored weights under an adapter
  OtherWeights other_weights;      // those of a wrapper that must be saved with the weights that train
  std::vector<std::string> notes;  // for the user

 private:
  BaseModel open_weights(std::shared_ptr<const TensorReader> reader, std::optional<int64_t> stored_tokens,
                         uint64_t seed);
  void apply_adapter(std::shared_ptr<const StoredAdapter> stored, const BaseModel& base,
                     const AdapterFlags& flags, uint64_t seed);
  void keep_other_weights(const TensorReader& stored);
  void add_processor_files(std::map<std::string, std::string>& assets) const;
  Fields exported_generation_config(const Fields& exported_config, std::span<const int32_t> turn_ends) const;

  std::optional<Wrapper> wrapper_;
  SpecialIds special_ids_;
  std::string chat_template_;  // as the user gave it
  bool learns_chat_;
};

// Finds the model that the flags name, downloads it if need be, opens it and prints its notes. `task` may be
// null. Every rank must call it.
std::unique_ptr<const Pretrained> open_pretrained(Job& job, const ModelFlags& flags, const Task* task,
                                                  uint64_t seed, Commits& commits);

}  // namespace strain
