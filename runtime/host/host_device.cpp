#include "runtime/device.h"
#include "runtime/host/host_stream.h"
#include "runtime/host/pages.h"

namespace strain {
namespace {

class HostDevice final : public Device {
 public:
  std::optional<int> cuda_ordinal() const override { return std::nullopt; }
  std::string description() const override { return "cpu"; }
  std::string uuid() const override { return {}; }
  Stream& compute() override { return *compute_; }
  std::unique_ptr<Stream> make_stream() override { return make_worker_stream(); }
  std::shared_ptr<std::byte> allocate_pinned(int64_t bytes) override { return allocate_pages(bytes); }

 private:
  std::unique_ptr<HostStream> compute_ = make_inline_stream();
};

}  // namespace

std::unique_ptr<Device> open_host_device() { return std::make_unique<HostDevice>(); }

}  // namespace strain
