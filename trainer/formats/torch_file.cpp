#include "trainer/formats/torch_file.h"

#include <algorithm>
#include <array>

#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kLegacyMagic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr size_t kMaxKeyBytes = 64;
constexpr const char* kResave = "Load the model in transformers, and call save_pretrained.";

// These constants index the fields of a persistent reference to a storage. Only old files have views.
enum StorageField : size_t { kClass = 1, kKey = 2, kView = 5 };

// These constants index the arguments of torch's _rebuild_tensor functions.
enum TensorField : size_t { kStorage, kOffset, kShape, kStrides, kMetadataOrDtype = 6 };

// Returns safetensors' name for a storage class or a torch.dtype. A type that safetensors lacks keeps torch's
// name.
std::string dtype_of(const Pickled& global) {
  constexpr auto kNames =
      std::to_array<std::pair<std::string_view, const char*>>({{"FloatStorage", "F32"},
                                                               {"BFloat16Storage", "BF16"},
                                                               {"HalfStorage", "F16"},
                                                               {"DoubleStorage", "F64"},
                                                               {"LongStorage", "I64"},
                                                               {"IntStorage", "I32"},
                                                               {"ShortStorage", "I16"},
                                                               {"CharStorage", "I8"},
                                                               {"ByteStorage", "U8"},
                                                               {"UntypedStorage", "U8"},
                                                               {"BoolStorage", "BOOL"},
                                                               {"ComplexFloatStorage", "C64"},
                                                               {"uint16", "U16"},
                                                               {"uint32", "U32"},
                                                               {"uint64", "U64"},
                                                               {"float8_e4m3fn", "F8_E4M3"},
                                                               {"float8_e5m2", "F8_E5M2"}});
  const std::string_view text = std::string_view(global.text).substr(0, kMaxKeyBytes);
  for (const auto& [name, dtype] : kNames) {
    if (text.starts_with("torch.") && text.substr(text.rfind('.') + 1) == name) return dtype;
  }
  return std::string(text);
}

struct Rebuild {
  std::string_view function;
  const Pickled* arguments;
};

// Returns the call that rebuilds the tensor itself, unwrapping a Parameter or a tensor with Python
// attributes.
Rebuild unwrap(const Pickled& value) {
  Rebuild call{value.kind == Kind::kCall ? value.text : std::string_view(), &value};
  if (call.function == "torch._utils._rebuild_parameter" ||
      call.function == "torch._utils._rebuild_parameter_with_state") {
    call = {value.at(0).text, &value.at(0)};
  }
  if (call.function == "torch._tensor._rebuild_from_type_v2" ||
      call.function == "torch._tensor._rebuild_from_type") {
    call = {call.arguments->at(0).text, &call.arguments->at(2)};
  }
  return call;
}

bool is_row_major(const StoredTensor& tensor) {
  int64_t inner = tensor.numel;
  for (size_t d = 0; d < tensor.shape.size() && tensor.numel > 0; ++d) {
    inner /= tensor.shape[d];
    if (tensor.shape[d] > 1 && tensor.strides[d] != inner) return false;
  }
  return true;
}

bool fits(const StoredTensor& tensor, int64_t offset, int64_t storage_numel) {
  if (tensor.numel == 0) return true;
  int64_t last = offset;
  for (size_t d = 0; d < tensor.shape.size(); ++d) {
    int64_t reach = 0;
    if (__builtin_mul_overflow(tensor.shape[d] - 1, tensor.strides[d], &reach) ||
        __builtin_add_overflow(last, reach, &last)) {
      return false;
    }
  }
  return offset >= 0 && last < storage_numel;
}

void check_pickle_size(const InputFile& file, int64_t bytes) {
  if (bytes > kMaxTextBytes) {
    throw Error("{}: its pickle is beyond the limit of {} MiB. Save only the weights, as safetensors.",
                file.path().string(), kMaxTextBytes >> 20);
  }
}

[[noreturn]] void refuse_big_endian(const InputFile& file) {
  throw Error("{}: it was written on a big-endian machine. {}", file.path().string(), kResave);
}

}  // namespace

void refuse_too_many_tensors(const std::filesystem::path& file) {
  throw Error("{}: it is beyond the limit of {} tensors. {}", file.string(), kMaxTensorsInFile, kResave);
}

TorchFile::TorchFile(const std::filesystem::path& path, std::string_view role) {
  InputFile file(path, role);
  const std::string head = file.read(32);
  file_ = std::make_shared<const InputFile>(std::move(file));
  if (head.starts_with("PK\3\4")) {
    open_archive();
  } else if (head.starts_with('\x80') && head.find(kLegacyMagic) != std::string::npos) {
    open_legacy();
  } else {
    file_->refuse_foreign_format(head);
    refuse_torch_file(*file_,
                      head.empty() ? "it is empty" : "it does not start as a file from torch.save does");
  }
}

// The archive has one folder, of any name. It holds data.pkl, data/KEY for each storage, and a few settings.
void TorchFile::open_archive() {
  std::map<std::string, ZipEntry> others;
  for (const auto& [full_name, entry] : read_zip_directory(*file_)) {
    const std::string name = full_name.substr(full_name.find('/') + 1);
    (name.starts_with("data/") ? storages_[name.substr(5)] : others[name]) = entry;
  }
  if (!others.contains("data.pkl")) refuse_torch_file(*file_, "it is a zip archive with no data.pkl");
  if (const auto order = others.find("byteorder"); order != others.end()) {
    const auto [offset_bytes, size_bytes] = order->second;
    if (ByteReader(*file_, offset_bytes, size_bytes, "its byte order").text(3) == "big")
      refuse_big_endian(*file_);
  }
  const auto [offset_bytes, size_bytes] = others["data.pkl"];
  check_pickle_size(*file_, size_bytes);
  ByteReader bytes(*file_, offset_bytes, size_bytes, "its pickle");
  pickle_.emplace(bytes);
}

// The file starts with five pickles, of which the last lists the storages. Each storage then follows as an
// element count and its values.
void TorchFile::open_legacy() {
  ByteReader pickles(
      *file_, 0, std::min(file_->size_bytes(), kMaxTextBytes),
      file_->size_bytes() > kMaxTextBytes ? "its pickle is larger than 64 MiB or" : "its pickle");
  for (int magic_and_version = 0; magic_and_version < 2; ++magic_and_version) Pickle{pickles};
  if (Pickle(pickles).root().at("little_endian").integer == 0) refuse_big_endian(*file_);
  pickle_.emplace(pickles);
  std::map<std::string, int64_t> element_bytes;
  for (const Pickled& value : pickle_->values()) {
    if (value.kind != Kind::kPersistent || value.at(0).text != "storage") continue;
    element_bytes[value.at(kKey).text.substr(0, kMaxKeyBytes)] = dtype_bytes(dtype_of(value.at(kClass)));
  }
  const Pickle keys(pickles);
  int64_t offset_bytes = pickles.offset_bytes();
  for (const Pickled* key : keys.root().items) {
    const int64_t item_bytes = element_bytes[key->text.substr(0, kMaxKeyBytes)];
    if (item_bytes == 0 || key->text.size() > kMaxKeyBytes)
      refuse_torch_file(*file_, "a storage has no known type");
    const int64_t numel = ByteReader(*file_, offset_bytes, 8, "its data").number(8);
    offset_bytes += 8;
    if (numel < 0 || numel > (file_->size_bytes() - offset_bytes) / item_bytes) {
      refuse_torch_file(*file_, "its data is cut short");
    }
    storages_[key->text] = {offset_bytes, numel * item_bytes};
    offset_bytes += numel * item_bytes;
  }
}

bool TorchFile::is_tensor(const Pickled& value) {
  const std::string_view function = unwrap(value).function;
  return function == "torch._utils._rebuild_tensor" || function == "torch._utils._rebuild_tensor_v2" ||
         function == "torch._utils._rebuild_tensor_v3";
}

TorchFile::Entries TorchFile::entries(const Pickled& value, std::string_view name) const {
  if (value.kind != Kind::kDict) {
    throw Error("{}: {} is {}, where a dictionary should be. {}", path().string(), name, value.describe(),
                kResave);
  }
  if (std::ssize(value.items) > 2 * kMaxTensorsInFile) refuse_too_many_tensors(path());
  Entries result;
  for (size_t i = 0; i < value.items.size(); i += 2) {
    const Pickled& key = value.at(i);
    if (key.kind != Kind::kText || std::ssize(key.text) > kMaxTensorNameBytes ||
        valid_utf8_bytes(key.text) != key.text.size()) {
      throw Error("{}: a key of {} is not a name of at most {} bytes of UTF-8. {}", path().string(), name,
                  kMaxTensorNameBytes, kResave);
    }
    result.emplace_back(key.text, &value.at(i + 1));
  }
  return result;
}

std::vector<int64_t> TorchFile::counts(const Pickled& value, std::string_view name) const {
  const Pickled& tuple = value.is_call("torch.Size") ? value.at(0) : value;
  const auto is_count = [](const Pickled* item) {
    return item->kind == Kind::kInteger && item->integer >= 0;
  };
  if (tuple.kind != Kind::kSequence || std::ssize(tuple.items) > kMaxDimensions ||
      !std::ranges::all_of(tuple.items, is_count)) {
    refuse_torch_file(*file_, fmt::format("{} has no valid shape of at most {} dimensions", in_quotes(name),
                                          kMaxDimensions));
  }
  std::vector<int64_t> result(tuple.items.size());
  std::ranges::transform(tuple.items, result.begin(), &Pickled::integer);
  return result;
}

std::vector<int64_t> TorchFile::shape(const Pickled& value, std::string_view name) const {
  std::vector<int64_t> extents = counts(value, name);
  if (!checked_numel(extents)) refuse_torch_file(*file_, fmt::format("{} is too large", in_quotes(name)));
  return extents;
}

ZipEntry TorchFile::storage(const Pickled& reference, const std::string& name) const {
  const auto found = storages_.find(reference.at(kKey).text);
  if (reference.kind != Kind::kPersistent || found == storages_.end()) {
    refuse_torch_file(*file_, fmt::format("the values of {} are missing", in_quotes(name)));
  }
  const auto [offset_bytes, size_bytes] = found->second;
  const int64_t skipped = reference.at(kView).at(1).integer;
  const int64_t item_bytes = std::max<int64_t>(1, dtype_bytes(dtype_of(reference.at(kClass))));
  if (skipped < 0 || skipped > size_bytes / item_bytes)
    refuse_torch_file(*file_, "a view lies outside its storage");
  return {offset_bytes + skipped * item_bytes, size_bytes - skipped * item_bytes};
}

StoredTensor TorchFile::tensor(const Pickled& value, const std::string& name) const {
  const auto [function, arguments] = unwrap(value);
  const bool has_dtype = function.ends_with("_v3");
  if (!is_tensor(value)) {
    throw Error("{}: {} is {}, not a plain tensor, and strain runs no code from a file. {}", path().string(),
                in_quotes(name), value.describe(), kResave);
  }
  if (!arguments->at(kMetadataOrDtype + (has_dtype ? 1 : 0)).items.empty()) {
    throw Error("{}: {} is a negated or conjugate view. {}", path().string(), in_quotes(name), kResave);
  }
  const Pickled& reference = arguments->at(kStorage);
  StoredTensor result{.file = file_,
                      .name = name,
                      .dtype = dtype_of(has_dtype ? arguments->at(kMetadataOrDtype) : reference.at(kClass)),
                      .shape = shape(arguments->at(kShape), name),
                      .strides = counts(arguments->at(kStrides), name)};
  result.numel = checked_numel(result.shape).value_or(0);
  const auto [offset_bytes, size_bytes] = storage(reference, name);
  const int64_t item_bytes = std::max<int64_t>(1, dtype_bytes(result.dtype));
  const int64_t offset = arguments->at(kOffset).integer;
  if (result.strides.size() != result.shape.size() || !fits(result, offset, size_bytes / item_bytes)) {
    refuse_torch_file(*file_, fmt::format("{} lies outside its storage", in_quotes(name)));
  }
  result.offset_bytes = offset_bytes + (result.numel > 0 ? offset * item_bytes : 0);
  if (is_row_major(result)) result.strides.clear();
  return result;
}

StoredTensors TorchFile::state_dict() const {
  StoredTensors tensors;
  for (const auto& [name, value] : entries(root(), "its top-level object"))
    tensors[name] = tensor(*value, name);
  return tensors;
}

}  // namespace strain
