#include <stdexcept>

#include "trainer/zero/reduction_math.h"

namespace strain {

void sum_terms_on_gpu(const TermSum&, Stream&) {
  throw std::logic_error("a build without CUDA has opened a GPU");
}

void convert_rows_on_gpu(const RowConversion&, Stream&) {
  throw std::logic_error("a build without CUDA has opened a GPU");
}

}  // namespace strain
