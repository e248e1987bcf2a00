#pragma once

#include <functional>
#include <string>

#include "runtime/communicator.h"
#include "runtime/device.h"

namespace strain::selftest {

class MirroredBuffer;

// Runs collectives at one size and dtype, and compares their results with the exact values. Each buffer has a
// spare element at its end, which must stay unchanged. Every rank must make the same calls.
struct CollectiveCase {
  Device& device;
  Communicator& ranks;
  std::string& fault;  // receives a description of the first wrong element
  DType dtype;
  int64_t numel;
  int64_t stride = 1;  // the distance between the elements that are set and checked

  void all_gather();
  void reduce_scatter_in_place();
  void reduce_scatter();  // both in place and into a separate buffer
  void all_reduce();

 private:
  double term(int rank, int64_t index) const;
  double sum(int64_t index) const;
  double own(int64_t index) const;
  MirroredBuffer filled(int64_t count) const;
  void verify(MirroredBuffer& buffer, int64_t count, const char* what,
              const std::function<double(int64_t)>& expected);
};

}  // namespace strain::selftest
