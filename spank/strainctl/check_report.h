#pragma once

#include <cstdio>
#include <string>

namespace strain::spank {

// Prints the lines of `strainctl check`, and remembers whether any check failed.
class CheckReport {
 public:
  static void pass(const char* topic, const std::string& text) { print_line("ok", topic, text); }
  static void warn(const char* topic, const std::string& text) { print_line("warning", topic, text); }
  void fail(const char* topic, const std::string& text) {
    print_line("FAILED", topic, text);
    ready_ = false;
  }

  bool ready() const { return ready_; }

 private:
  static void print_line(const char* status, const char* topic, const std::string& text) {
    std::printf("%-8s%-10s%s\n", status, topic, text.c_str());
    std::fflush(stdout);
  }

  bool ready_ = true;
};

}  // namespace strain::spank
