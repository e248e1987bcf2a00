#include "trainer/export/shards.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "runtime/error.h"
#include "trainer/formats/tensor_writer.h"
#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain {
namespace {

using Shard = std::vector<const JoinedTensor*>;

// A piece of this size stays in the CPU cache between the read and the write.
constexpr int64_t kPieceNumel = 1 << 18;

std::string exported_dtype(const JoinedTensor& tensor, const Conversion& conversion) {
  if (dtype_bytes(tensor.dtype) == 0) {
    throw Error("tensor {} is stored as {}, which strain does not know. Export the unquantised model.",
                in_quotes(tensor.name), in_quotes(tensor.dtype));
  }
  const bool converts = widens_to_float(tensor.dtype) && !conversion.kept.contains(tensor.name);
  return converts ? stored_name(conversion.dtype) : tensor.dtype;
}

int64_t bytes_of(const JoinedTensor& tensor, const Conversion& conversion) {
  return tensor.numel() * dtype_bytes(exported_dtype(tensor, conversion));
}

// A tensor that is larger than the limit gets a file to itself.
std::vector<Shard> split(std::span<const JoinedTensor> tensors, const Conversion& conversion,
                         int64_t max_shard_bytes) {
  std::vector<Shard> shards;
  Shard current;
  int64_t room = max_shard_bytes;
  for (const JoinedTensor& tensor : tensors) {
    const int64_t bytes = bytes_of(tensor, conversion);
    if (bytes > max_shard_bytes) {
      shards.push_back({&tensor});
      continue;
    }
    if (bytes > room) {
      shards.push_back(std::exchange(current, {}));
      room = max_shard_bytes;
    }
    current.push_back(&tensor);
    room -= bytes;
  }
  if (!current.empty()) shards.push_back(current);
  return shards;
}

void write_shard(Shard shard, const Conversion& conversion, const std::filesystem::path& file,
                 const TensorUpdates& updates) {
  // Putting the widest element types first keeps every tensor aligned.
  std::ranges::stable_sort(shard, std::greater(), [&](const JoinedTensor* tensor) {
    return dtype_bytes(exported_dtype(*tensor, conversion));
  });
  std::vector<TensorShape> shapes;
  for (const JoinedTensor* tensor : shard) {
    shapes.push_back({tensor->name, tensor->shape, exported_dtype(*tensor, conversion)});
  }
  TensorWriter writer(file, shapes);
  std::vector<float> buffer(2 * kPieceNumel);  // doubled, to hold 8-byte elements too
  for (size_t i = 0; i < shard.size(); ++i) {
    const auto opens = updates.find(shard[i]->name);
    const TensorUpdate update = opens != updates.end() ? opens->second() : nullptr;
    int64_t written = 0;
    for (const auto& [source, first, numel] : shard[i]->pieces) {
      for (int64_t done = 0; done < numel; done += kPieceNumel) {
        const int64_t count = std::min(kPieceNumel, numel - done);
        if (source->dtype == shapes[i].dtype && !update) {
          const auto bytes =
              std::as_writable_bytes(std::span(buffer)).first(count * dtype_bytes(source->dtype));
          source->read_stored(first + done, bytes);
          writer.append_stored(bytes);
        } else {
          source->read(first + done, std::span(buffer).first(count));
          if (update) update(written, std::span(buffer).first(count));
          writer.append(std::span(buffer).first(count));
        }
        written += count;
      }
    }
  }
  writer.commit();
}

}  // namespace

int64_t exported_bytes(std::span<const JoinedTensor> tensors, const Conversion& conversion) {
  int64_t total = 0;
  for (const JoinedTensor& tensor : tensors) {
    if (__builtin_add_overflow(total, bytes_of(tensor, conversion), &total))
      return std::numeric_limits<int64_t>::max();
  }
  return total;
}

std::vector<std::string> write_weights(std::span<const JoinedTensor> tensors, const Conversion& conversion,
                                       int64_t max_shard_bytes, const std::filesystem::path& folder,
                                       const TensorUpdates& updates) {
  const std::vector<Shard> shards = split(tensors, conversion, max_shard_bytes);
  std::vector<std::string> written;
  std::map<std::string, std::string> files;
  for (size_t i = 0; i < shards.size(); ++i) {
    const std::string& name = written.emplace_back(
        shards.size() == 1 ? kWeightsFile
                           : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, shards.size()));
    write_shard(shards[i], conversion, folder / name, updates);
    for (const JoinedTensor* tensor : shards[i]) files[tensor->name] = name;
  }
  if (shards.size() > 1) {
    write_file(folder / written.emplace_back(kWeightsIndexFile),
               weights_index(files, exported_bytes(tensors, conversion)));
  }
  return written;
}

}  // namespace strain
