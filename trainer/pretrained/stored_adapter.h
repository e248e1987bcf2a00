#pragma once

#include <optional>
#include <set>

#include "trainer/formats/peft.h"
#include "trainer/formats/tensor_reader.h"
#include "trainer/pretrained/adapter_config.h"

namespace strain {

// Returns a digest of the weights' shapes, of their small tensors, and of samples from all over the large
// ones.
std::string base_model_digest(const TensorReader& weights);

// Returns the text of kBaseModelFile.
std::string base_model_text(const std::string& digest);

// A PEFT folder, opened and checked in itself. No values are read yet.
class StoredAdapter {
 public:
  explicit StoredAdapter(const std::filesystem::path& folder);

  const std::filesystem::path& folder() const { return folder_; }
  const AdapterConfig& config() const { return config_; }
  const TensorReader& reader() const { return reader_; }

  // Returns the targets that have an A and a B: the paths of modules, and the names of experts' parameters.
  const std::set<std::string>& modules() const { return modules_; }

  // Returns whether "target_parameters" has selected one of modules().
  bool is_parameter(const std::string& target) const;

  // Returns the name of a target's A or B.
  std::string matrix_name(const std::string& target, std::string_view suffix) const;

  // Returns the tensors that replace the base model's, by their names there.
  const std::set<std::string>& whole_tensors() const { return whole_tensors_; }

  // Returns the vocabulary's size, if the adapter has its own embedding or head.
  std::optional<int64_t> token_rows() const;

  // Reads like TensorReader::read(), and refuses values that are not finite.
  void read(const std::string& name, int64_t first, std::span<float> values) const;

  // Throws if the folder identifies its base model, and `digest` is that of another one.
  void check_base(const std::string& digest, const std::filesystem::path& base) const;

  // Throws the error for an adapter that does not fit the model. `cause` is a clause.
  [[noreturn]] void refuse_model(std::string_view cause) const;

 private:
  void add_tensor(const std::string& name);
  std::string target_in(const std::string& module) const;
  void check_module(const std::string& module) const;

  std::filesystem::path folder_;
  AdapterConfig config_;
  TensorReader reader_;
  std::set<std::string> modules_, whole_tensors_;
};

// One target's scale * B A, which merging adds to its matrix, or to that of each of its experts.
class LowRankUpdate {
 public:
  // `shape` is that of the base model's tensor. Throws if the update has another one.
  LowRankUpdate(const StoredAdapter& adapter, const std::string& module, const std::vector<int64_t>& shape,
                bool transposed);

  // `values` are the tensor's elements from `first` on.
  void add_to(int64_t first, std::span<float> values) const;

 private:
  std::vector<float> a_, b_;  // [experts, rank, in] and [experts, out, rank]; b_ includes the scale
  int64_t rank_, in_, out_;
  bool transposed_;
};

}  // namespace strain
