#pragma once

#include <ATen/ops/empty.h>

#include <algorithm>

#include "trainer/kernels/element.h"
#include "trainer/zero/slot.h"

namespace strain::selftest {

// A buffer on the device, with a copy on the host. Transfers use a stream of their own, so that they test
// events too.
class MirroredBuffer {
 public:
  MirroredBuffer(Device& device, Stream& user, int64_t numel, DType dtype)
      : user_(user),
        copier_(device.make_stream()),
        dtype_(dtype),
        bytes_(numel * element_bytes(dtype)),
        image_(device.allocate_pinned(bytes_)),
        memory_(device.is_gpu() ? allocate_on(device, bytes_) : image_) {
    // ATen may hand out memory that earlier work on its stream still uses.
    copier_->wait(device.compute().record());
  }

  std::byte* at(int64_t index) const { return memory_.get() + index * element_bytes(dtype_); }

  // `value` must be exact in the dtype.
  void set(int64_t index, double value) {
    if (dtype_ == DType::kFp64) {
      image<double>()[index] = value;
      return;
    }
    with_type(dtype_, [&](auto type) { narrow(static_cast<float>(value), image<decltype(type)>()[index]); });
  }

  double get(int64_t index) const {
    if (dtype_ == DType::kFp64) return image<double>()[index];
    return with_type(dtype_, [&](auto type) { return widen(image<decltype(type)>()[index]); });
  }

  void clear() { std::fill_n(image_.get(), bytes_, std::byte{}); }

  void upload() {
    copier_->copy(memory_.get(), image_.get(), bytes_);
    user_.wait(copier_->record());
  }

  void download() {
    copier_->wait(user_.record());
    copier_->copy(image_.get(), memory_.get(), bytes_);
    copier_->record().wait();
  }

 private:
  static std::shared_ptr<std::byte> allocate_on(const Device& device, int64_t bytes) {
    const at::Tensor memory = at::empty({bytes}, at::TensorOptions(torch_device(device)).dtype(at::kByte));
    return {static_cast<std::byte*>(memory.data_ptr()), [memory](std::byte*) {}};
  }

  template <class Element>
  Element* image() const {
    return reinterpret_cast<Element*>(image_.get());
  }

  Stream& user_;
  std::unique_ptr<Stream> copier_;
  DType dtype_;
  int64_t bytes_;
  std::shared_ptr<std::byte> image_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace strain::selftest
