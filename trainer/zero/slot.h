#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>

#include "runtime/device.h"
#include "trainer/zero/plan.h"

namespace strain {

at::Device torch_device(const Device& device);

// A flat buffer that several streams share. Its address is fixed and may be kept anywhere. Its contents may
// only be touched under lease(), which orders each use after the previous one.
class Slot {
 public:
  // The contents are not initialized.
  Slot(Device& device, Memory memory, int64_t numel, DType dtype);
  Slot(Slot&&) = default;
  Slot& operator=(Slot&&) = delete;
  ~Slot();

  const at::Tensor& tensor() const { return tensor_; }
  void* address(int64_t element = 0) const;
  int64_t bytes() const { return static_cast<int64_t>(tensor_.nbytes()); }

  const Event& last_use() const { return last_use_; }

  // Makes `stream` wait for the slots' last use, calls `work`, and records that as their new last use. `work`
  // must issue everything that touches the slots to `stream`. Null slots are ignored.
  template <class Work>
  friend void lease(Stream& stream, std::initializer_list<Slot*> slots, const Work& work);

 private:
  at::Tensor tensor_;
  Event last_use_;
};

template <class Work>
void lease(Stream& stream, std::initializer_list<Slot*> slots, const Work& work) {
  for (const Slot* slot : slots) {
    if (slot != nullptr) stream.wait(slot->last_use_);
  }
  work();
  const Event done = stream.record();
  for (Slot* slot : slots) {
    if (slot != nullptr) slot->last_use_ = done;
  }
}

// Like lease(), but it first blocks until the slots are idle, so `work` may also touch host memory from the
// calling thread.
template <class Work>
void lease_here(Stream& compute, std::initializer_list<Slot*> slots, const Work& work) {
  for (const Slot* slot : slots) slot->last_use().wait();
  lease(compute, slots, work);
}

}  // namespace strain
