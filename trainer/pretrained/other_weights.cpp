#include "trainer/pretrained/other_weights.h"

#include <algorithm>
#include <set>

#include "runtime/error.h"
#include "trainer/io/output_file.h"
#include "trainer/io/unicode.h"
#include "trainer/pretrained/stored_adapter.h"
#include "trainer/pretrained/wrapped_tensors.h"

namespace strain {

OtherWeights::OtherWeights(const TensorReader& wrapper_weights) {
  for (const auto& [name, tensor] : wrapper_weights.tensors()) {
    if (is_text_tensor(name)) continue;
    if (dtype_bytes(tensor.dtype) == 0) {
      throw Error("{}: the tensor {} is stored as {}, which strain cannot copy. Use the unquantized model.",
                  wrapper_weights.path().string(), in_quotes(name), in_quotes(tensor.dtype));
    }
    tensors_.emplace(name, tensor);
  }
}

int64_t OtherWeights::bytes() const {
  int64_t sum = 0;
  for (const auto& [name, tensor] : tensors_) sum += tensor.numel * dtype_bytes(tensor.dtype);
  return sum;
}

std::vector<std::string> OtherWeights::modules() const {
  constexpr std::string_view kBody = "model.";
  std::set<std::string> modules;
  for (const auto& [name, tensor] : tensors_) {
    const size_t start = name.starts_with(kBody) ? kBody.size() : 0;
    modules.insert(name.substr(start, name.find('.', start) - start));
  }
  return {modules.begin(), modules.end()};
}

std::string OtherWeights::digest() const { return base_model_digest(TensorReader({}, tensors_)); }

std::vector<TensorShape> OtherWeights::shapes() const {
  std::vector<TensorShape> shapes;
  shapes.reserve(tensors_.size());
  for (const auto& [name, tensor] : tensors_) shapes.push_back({name, tensor.shape, tensor.dtype});
  std::ranges::stable_sort(shapes, std::greater(),
                           [](const TensorShape& each) { return dtype_bytes(each.dtype); });
  return shapes;
}

void OtherWeights::stream_values(const Sink& sink) const {
  constexpr int64_t kPieceBytes = 1 << 20;
  std::vector<std::byte> piece;
  for (const TensorShape& shape : shapes()) {
    const StoredTensor& tensor = tensors_.at(shape.name);
    const int64_t item_bytes = dtype_bytes(tensor.dtype), piece_numel = kPieceBytes / item_bytes;
    for (int64_t first = 0; first < tensor.numel; first += piece_numel) {
      piece.resize(std::min(piece_numel, tensor.numel - first) * item_bytes);
      tensor.read_stored(first, piece);
      sink(piece);
    }
  }
}

void OtherWeights::stream_file(const Sink& sink) const {
  const std::string header = safetensors_header(shapes());
  sink(std::as_bytes(std::span(header)));
  stream_values(sink);
}

// The file is never committed, so its name is removed on return. The copy's tensors keep it open.
OtherWeights OtherWeights::private_copy(const std::filesystem::path& folder) const {
  OtherWeights copy;
  if (empty()) return copy;
  OutputFile file(folder / kOtherWeightsFile);
  stream_file([&](std::span<const std::byte> bytes) { file.append(bytes); });
  copy.tensors_ = read_safetensors(file.partial_path());
  return copy;
}

}  // namespace strain
