#include "runtime/host/host_stream.h"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>

namespace strain {
namespace {

constexpr std::chrono::milliseconds kPollInterval(50);

// Counts the pieces of work that a worker has finished. An event is just such a count, so recording one wakes
// no thread.
class Progress {
 public:
  void advance(const std::exception_ptr& failure) {
    {
      const std::scoped_lock lock(mutex_);
      ++finished_;
      failure_ = failure;
      if (!failure) succeeded_ = finished_;
    }
    advanced_.notify_all();
  }

  bool reached(int64_t count) const {
    const std::scoped_lock lock(mutex_);
    return finished_ >= count;
  }

  void wait_for(int64_t count) const {
    std::unique_lock lock(mutex_);
    advanced_.wait(lock, [&] { return finished_ >= count; });
    if (count > succeeded_) std::rethrow_exception(failure_);
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable advanced_;
  int64_t finished_ = 0;
  int64_t succeeded_ = 0;
  std::exception_ptr failure_;
};

class WorkerEvent final : public Event::State {
 public:
  WorkerEvent(std::shared_ptr<const Progress> progress, int64_t count)
      : progress_(std::move(progress)), count_(count) {}

  bool passed() const override { return progress_->reached(count_); }
  void wait() const override { progress_->wait_for(count_); }

 private:
  std::shared_ptr<const Progress> progress_;
  int64_t count_;
};

class WorkerStream final : public HostStream {
 public:
  ~WorkerStream() override {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    changed_.notify_one();
    thread_.join();
  }

  void run(std::function<void()> work) override {
    {
      const std::scoped_lock lock(mutex_);
      queue_.push_back(std::move(work));
    }
    ++issued_;
    changed_.notify_one();
  }

  void poll_while_idle(std::function<void()> poll) override {
    run([this, poll = std::move(poll)] { poll_ = poll; });
  }

  Event record() override { return Event(std::make_shared<WorkerEvent>(progress_, issued_)); }

 private:
  // Waits for the next piece of work. The result is empty once the stream is closing and its queue is empty.
  std::function<void()> next() {
    std::unique_lock lock(mutex_);
    const auto has_news = [&] { return closing_ || !queue_.empty(); };
    while (poll_ && !changed_.wait_for(lock, kPollInterval, has_news)) {
      lock.unlock();
      poll_();
      lock.lock();
    }
    changed_.wait(lock, has_news);
    if (queue_.empty()) return {};
    auto work = std::move(queue_.front());
    queue_.pop_front();
    return work;
  }

  void serve() {
    std::exception_ptr failure;
    while (auto work = next()) {
      try {
        if (!failure) work();
      } catch (...) {
        failure = std::current_exception();
      }
      work = nullptr;  // releases its captures before its event passes
      progress_->advance(failure);
    }
  }

  std::shared_ptr<Progress> progress_ = std::make_shared<Progress>();
  int64_t issued_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  bool closing_ = false;
  std::function<void()> poll_;  // only the stream's thread uses it
  std::thread thread_{[this] { serve(); }};
};

class InlineStream final : public HostStream {
 public:
  void run(std::function<void()> work) override { work(); }
  void poll_while_idle(std::function<void()>) override {}
  Event record() override { return {}; }
};

}  // namespace

void HostStream::wait(const Event& event) {
  if (event.state() != nullptr) run([event] { event.wait(); });
}

void HostStream::copy(void* to, const void* from, int64_t bytes) {
  if (to != from && bytes > 0) run([=] { std::memcpy(to, from, bytes); });
}

std::unique_ptr<HostStream> make_worker_stream() { return std::make_unique<WorkerStream>(); }

std::unique_ptr<HostStream> make_inline_stream() { return std::make_unique<InlineStream>(); }

}  // namespace strain
