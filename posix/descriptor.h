#pragma once

#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <string>
#include <utility>

namespace strain {

// Owns a file descriptor. It may also hold -1, the result of a call that failed to open one.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  int get() const { return number_; }
  bool is_open() const { return number_ >= 0; }

  // Returns all the remaining bytes, or nothing if a read fails.
  std::optional<std::string> read_to_end() const {
    std::string bytes;
    std::array<char, 4096> buffer{};
    while (const ssize_t size = read(number_, buffer.data(), buffer.size())) {
      if (size < 0 && errno != EINTR) return std::nullopt;
      if (size > 0) bytes.append(buffer.data(), size);
    }
    return bytes;
  }

 private:
  int number_ = -1;
};

}  // namespace strain
