#include "trainer/zero/store.h"

namespace strain {

Store::Store(const StorePlan& plan, Device& device) : plan_(plan), holders_(plan.slot_numel.size()) {
  if (!plan.folder.empty()) {
    file_ = std::make_unique<ScratchFile>(plan.folder, plan.disk_bytes());
    file_offsets_.push_back(0);
    for (const int64_t numel : plan.numel)
      file_offsets_.push_back(file_offsets_.back() + numel * element_bytes(plan.dtype));
    reader_ = make_worker_stream();
    writer_ = make_worker_stream();
  }
  for (const int64_t numel : plan.slot_numel) slots_.emplace_back(device, plan.memory, numel, plan.dtype);
}

// A unit always passes through the same slot, so the leases order its part of the file too.
Slot& Store::load(size_t unit) {
  if (file_ && !holds(unit)) {
    lease(*reader_, {&slot(unit)}, [&] {
      reader_->run([this, offset = file_offsets_[unit], to = bytes(unit)] { file_->read(offset, to); });
    });
    holders_[plan_.slot[unit]] = unit;
  }
  return slot(unit);
}

void Store::save(size_t unit) {
  holders_[plan_.slot[unit]] = unit;
  if (!file_) return;
  lease(*writer_, {&slot(unit)}, [&] {
    writer_->run([this, offset = file_offsets_[unit], from = bytes(unit)] { file_->write(offset, from); });
  });
}

void Store::drop(size_t unit) {
  if (holds(unit)) holders_[plan_.slot[unit]].reset();
}

std::span<std::byte> Store::bytes(size_t unit) {
  return {static_cast<std::byte*>(slot(unit).address()),
          static_cast<size_t>(file_offsets_[unit + 1] - file_offsets_[unit])};
}

}  // namespace strain
