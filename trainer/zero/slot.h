#pragma once

#include <ATen/core/Tensor.h>

#include <initializer_list>

#include "runtime/device.h"
#include "trainer/zero/plan.h"

namespace strain {

at::Device torch_device(const Device& device);

// A flat buffer that several streams take turns on. Its address is fixed and anyone may know it, but its
// contents are only touched under lease(), so every use comes after the one before.
class Slot {
 public:
  // Uninitialised.
  Slot(Device& device, Memory memory, int64_t numel, DType dtype);
  Slot(Slot&&) = default;
  Slot& operator=(Slot&&) = delete;
  ~Slot();

  const at::Tensor& tensor() const { return tensor_; }
  void* address(int64_t element = 0) const;
  int64_t bytes() const { return static_cast<int64_t>(tensor_.nbytes()); }

  const Event& last_use() const { return last_use_; }

  // `work` issues to `stream`, and to no other, whatever reads or writes these slots. A null one is ignored.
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

// The same, where `work` may also touch host memory from the calling thread.
template <class Work>
void lease_here(Stream& compute, std::initializer_list<Slot*> slots, const Work& work) {
  for (const Slot* slot : slots) slot->last_use().wait();
  lease(compute, slots, work);
}

}  // namespace strain
