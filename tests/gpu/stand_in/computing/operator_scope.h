#pragma once

#include <cuda_runtime_api.h>

#include <optional>
#include <string>
#include <vector>

#include "tests/gpu/stand_in/computing/scheduler.h"

namespace stand_in {

// An OperatorScope exists while the calling thread runs the CUDA host code of one ATen operator. ATen's
// kernels cannot run here, so an operator that launches any gets its values from its twin, the same operator
// on the CPU. Its copies and fills within the device are then dropped, because they could overwrite the
// twin's inputs with values that no kernel computed.
class OperatorScope {
 public:
  explicit OperatorScope(std::string name);
  OperatorScope(const OperatorScope&) = delete;
  OperatorScope& operator=(const OperatorScope&) = delete;
  ~OperatorScope();

  // Returns the stream of the operator's kernels, or nothing if it has launched none.
  std::optional<cudaStream_t> kernel_stream() const { return kernel_stream_; }

  // Issues a copy or a fill, unless it belongs to an operator that turns out to launch kernels.
  static void enqueue_unless_twinned(cudaStream_t stream, Work work);

  // Ends the process if the copy to the host that follows would read what a kernel should have written.
  static void before_download();

  static void note_kernel(const char* kernel, cudaStream_t stream);

 private:
  void release_held_work();

  std::string name_;
  std::optional<cudaStream_t> kernel_stream_;
  std::vector<std::pair<cudaStream_t, Work>> held_;
};

}  // namespace stand_in
