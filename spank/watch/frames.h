// Reads the stacks that py-spy prints, and recognizes waits in them. It does no I/O.
#pragma once

#include "spank/base/text.h"

namespace strain::spank::watch {

struct Frame {
  std::string function;
  std::string place;  // "FILE:LINE", or the library of a native frame

  // Reads and writes the form "FUNCTION (PLACE)".
  static Frame parse(std::string_view text);
  std::string text() const { return function + " (" + place + ")"; }

  // Returns whether this Python frame is outside the standard library and the installed packages.
  bool is_users() const;

  auto operator<=>(const Frame&) const = default;
};

// The innermost frame comes first.
using Frames = std::vector<Frame>;

struct Thread {
  std::string name;
  Frames frames;
  Words numbers;  // the local variables that hold numbers, such as "step: 12"

  bool operator==(const Thread&) const = default;
};

// Reads the output of `py-spy dump` for this process. The main thread comes first.
std::vector<Thread> parse_dump(std::string_view text, int pid);

// Reads the output of `py-spy record --threads --format raw`. Returns whether it shows the main thread, and
// only ever with one stack.
bool shows_one_stack(std::string_view text, int pid);

// These return the name of the collective or the wait for the device that a thread is in, or "". The second
// takes the frames of `py-spy dump --native`.
std::string python_wait(const Frames& frames);
std::string native_wait(const Frames& frames);

// py-spy cannot unwind through the kernel's code for reading the clock, so native_wait() then returns this.
inline constexpr std::string_view kPollsClock = "a loop that polls the clock";

// Returns whether native_wait() can find anything in a process that has this /proc/PID/maps.
bool can_wait_natively(std::string_view maps);

}  // namespace strain::spank::watch
