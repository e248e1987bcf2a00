// Limits the time, memory and recursion depth of one rendering. A template is untrusted input, so every loop
// over its data charges the budget, and every container that it can grow uses CountedAllocator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace strain::jinja {

// The maximum nesting depth of lists and dicts.
inline constexpr int kMaxValueDepth = 200;

// A Budget applies to the thread that created it, until it is destroyed. A thread without one has no limits.
class Budget {
 public:
  // The limits grow with the size of the template's variables.
  Budget(int64_t input_values, int64_t input_bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // These throw once the budget is spent. A step is roughly the work of evaluating one expression node.
  static void charge_steps(size_t steps) { charge(steps * kStepWork); }
  static void charge_characters(size_t bytes) { charge(bytes * kCharacterWork); }
  static void charge_copy(size_t bytes) { charge(bytes); }

  static void charge_allocation(size_t bytes);
  static void refund_allocation(size_t bytes) noexcept;

  // Counts one level of recursion for as long as it exists.
  class RecursionGuard {
   public:
    RecursionGuard() {
      charge_steps(1);
      if (current_ != nullptr && --current_->levels_left_ < 0) refuse_depth();
    }
    RecursionGuard(const RecursionGuard&) = delete;
    RecursionGuard& operator=(const RecursionGuard&) = delete;
    ~RecursionGuard() {
      if (current_ != nullptr) ++current_->levels_left_;
    }
  };

 private:
  // The unit of work is one byte copied.
  static constexpr int64_t kStepWork = 64, kCharacterWork = 16;

  static void charge(size_t work) {
    if (current_ != nullptr && (current_->work_left_ -= static_cast<int64_t>(work)) < 0) refuse_work();
  }
  [[noreturn]] static void refuse_work();
  [[noreturn]] static void refuse_depth();

  static constinit inline thread_local Budget* current_ = nullptr;
  int64_t work_left_;
  int64_t bytes_left_;
  int64_t levels_left_;
};

template <class T>
struct CountedAllocator {
  using value_type = T;

  CountedAllocator() = default;
  template <class Other>
  CountedAllocator(const CountedAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    Budget::charge_allocation(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* memory, size_t count) noexcept {
    Budget::refund_allocation(count * sizeof(T));
    std::allocator<T>().deallocate(memory, count);
  }
  bool operator==(const CountedAllocator&) const = default;
};

template <class T>
using CountedVector = std::vector<T, CountedAllocator<T>>;
using CountedString = std::basic_string<char, std::char_traits<char>, CountedAllocator<char>>;

template <class T, class... Args>
std::shared_ptr<T> make_counted(Args&&... args) {
  return std::allocate_shared<T>(CountedAllocator<T>(), std::forward<Args>(args)...);
}

}  // namespace strain::jinja
