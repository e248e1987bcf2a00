#include <liburing.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "runtime/disk/io_queue.h"

namespace strain {
namespace {

constexpr unsigned kDepth = 16;
constexpr size_t kRequestBytes = 1 << 20;

class UringQueue final : public IoQueue {
 public:
  UringQueue() : open_(io_uring_queue_init(kDepth, &ring_, 0) == 0) {}
  UringQueue(const UringQueue&) = delete;
  UringQueue& operator=(const UringQueue&) = delete;
  ~UringQueue() override {
    if (open_) io_uring_queue_exit(&ring_);
  }

  // Linux before 5.6 has io_uring, but neither the plain read and write nor the probe.
  bool works() {
    io_uring_probe* probe = open_ ? io_uring_get_probe_ring(&ring_) : nullptr;
    const bool supported = probe != nullptr && io_uring_opcode_supported(probe, IORING_OP_WRITE) != 0;
    io_uring_free_probe(probe);
    return supported;
  }

  int run(const Transfer& transfer) override {
    std::array<Request, kDepth> requests{};
    size_t issued = 0;
    int in_flight = 0, error = 0;
    // Submits what is left of the request. If nothing is left, the request takes the next piece of the
    // transfer.
    const auto issue = [&](Request& request) {
      if (request.begin == request.end) {
        request = {issued, std::min(issued + kRequestBytes, transfer.bytes.size())};
        issued = request.end;
      }
      if (error != 0 || request.begin == request.end) return;
      prepare(transfer, request);
      ++in_flight;
    };
    std::ranges::for_each(requests, issue);
    while (in_flight > 0) {
      const int submitted = io_uring_submit_and_wait(&ring_, 1);
      if (submitted < 0 && submitted != -EINTR && submitted != -EAGAIN) return -submitted;
      for (io_uring_cqe* done = nullptr; io_uring_peek_cqe(&ring_, &done) == 0; --in_flight) {
        auto& request = *static_cast<Request*>(io_uring_cqe_get_data(done));
        const int moved = done->res;
        io_uring_cqe_seen(&ring_, done);
        if (moved > 0) request.begin += moved;
        if (moved <= 0 && moved != -EINTR && moved != -EAGAIN) error = moved == 0 ? EIO : -moved;
        issue(request);
      }
    }
    return error;
  }

 private:
  struct Request {
    size_t begin, end;
  };

  void prepare(const Transfer& transfer, Request& request) {
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    io_uring_prep_rw(transfer.direction == Transfer::kRead ? IORING_OP_READ : IORING_OP_WRITE, entry,
                     transfer.descriptor, &transfer.bytes[request.begin], request.end - request.begin,
                     transfer.offset + request.begin);
    io_uring_sqe_set_data(entry, &request);
  }

  io_uring ring_{};
  bool open_;
};

}  // namespace

std::unique_ptr<IoQueue> make_uring_queue() {
  auto queue = std::make_unique<UringQueue>();
  return queue->works() ? std::move(queue) : nullptr;
}

}  // namespace strain
