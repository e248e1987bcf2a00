#pragma once

#include <filesystem>
#include <optional>

#include "trainer/formats/pickle.h"
#include "trainer/formats/stored_tensor.h"
#include "trainer/formats/zip.h"

namespace strain {

constexpr int64_t kMaxTensorsInFile = 200'000;
constexpr int64_t kMaxTensorNameBytes = 1024;
constexpr int64_t kMaxDimensions = 16;

[[noreturn]] void refuse_too_many_tensors(const std::filesystem::path& file);

// Reads a file from torch.save, which is a zip archive or, before torch 1.6, a plain series of pickles. It
// reads only the structure, not the values. It never runs the code that an object in the file names.
class TorchFile {
 public:
  using Entries = std::vector<std::pair<std::string, const Pickled*>>;

  // `role` is as for InputFile.
  TorchFile(const std::filesystem::path& path, std::string_view role);

  const std::filesystem::path& path() const { return file_->path(); }
  const Pickled& root() const { return pickle_->root(); }

  // Returns whether the value is a dense tensor or Parameter.
  static bool is_tensor(const Pickled& value);

  // Each function below takes a value from within root(), and a name to call it in errors.

  // Returns the entries of a dictionary with string keys, in the dictionary's order.
  Entries entries(const Pickled& value, std::string_view name) const;

  // Reads a torch.Size or a tuple of extents.
  std::vector<int64_t> shape(const Pickled& value, std::string_view name) const;

  // The result stays valid after this object is destroyed.
  StoredTensor tensor(const Pickled& value, const std::string& name) const;

  // Returns root() as a dictionary of tensors.
  StoredTensors state_dict() const;

 private:
  void open_archive();
  void open_legacy();
  std::vector<int64_t> counts(const Pickled& value, std::string_view name) const;
  ZipEntry storage(const Pickled& reference, const std::string& name) const;

  std::shared_ptr<const InputFile> file_;
  std::optional<Pickle> pickle_;
  std::map<std::string, ZipEntry> storages_;
};

}  // namespace strain
