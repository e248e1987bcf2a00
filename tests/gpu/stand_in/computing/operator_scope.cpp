#include "tests/gpu/stand_in/computing/operator_scope.h"

#include <utility>

#include "tests/gpu/stand_in/entry.h"

namespace stand_in {
namespace {

thread_local OperatorScope* current = nullptr;

}  // namespace

OperatorScope::OperatorScope(std::string name) : name_(std::move(name)) { current = this; }

OperatorScope::~OperatorScope() {
  if (!kernel_stream_) release_held_work();
  current = nullptr;
}

void OperatorScope::release_held_work() {
  for (auto& [stream, work] : std::exchange(held_, {})) enqueue(stream, std::move(work));
}

void OperatorScope::enqueue_unless_twinned(cudaStream_t stream, Work work) {
  if (current == nullptr) return enqueue(stream, std::move(work));
  current->held_.emplace_back(stream, std::move(work));
}

void OperatorScope::before_download() {
  if (current == nullptr) return;
  if (current->kernel_stream_) {
    give_up(current->name_ + " makes the host wait for its own kernels' results, which no twin can give it.");
  }
  current->release_held_work();
}

void OperatorScope::note_kernel(const char* kernel, cudaStream_t stream) {
  if (current == nullptr) {
    give_up(std::string("nothing gives values to the kernel ") + kernel +
            ". It was launched outside ATen's CUDA operators, or from a thread other than the main one.");
  }
  current->kernel_stream_ = stream;
}

}  // namespace stand_in
