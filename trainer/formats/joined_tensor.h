#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trainer/formats/stored_tensor.h"

namespace strain {

// A range of a stored tensor's elements.
struct TensorPiece {
  std::shared_ptr<const StoredTensor> source;
  int64_t first;
  int64_t numel;
};

// A tensor whose elements, in row-major order, are those of its pieces, which may lie in many files.
struct JoinedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;  // of every piece
  std::vector<TensorPiece> pieces;

  int64_t numel() const { return checked_numel(shape).value_or(0); }
};

inline JoinedTensor in_one_piece(const StoredTensor& tensor) {
  return {
      tensor.name, tensor.shape, tensor.dtype, {{std::make_shared<StoredTensor>(tensor), 0, tensor.numel}}};
}

}  // namespace strain
