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

// A tensor that is put together from pieces, which may be in many files. The pieces give its elements in
// row-major order.
struct JoinedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::string dtype;  // the same for every piece
  std::vector<TensorPiece> pieces;

  int64_t numel() const { return checked_numel(shape).value_or(0); }
};

inline JoinedTensor in_one_piece(const StoredTensor& tensor) {
  return {
      tensor.name, tensor.shape, tensor.dtype, {{std::make_shared<StoredTensor>(tensor), 0, tensor.numel}}};
}

}  // namespace strain
