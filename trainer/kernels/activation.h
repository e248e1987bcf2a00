#pragma once

namespace strain {

struct Activation {
  enum Function { kRelu, kGeluTanh, kSilu, kGelu };

  Function function = kRelu;
  bool gated = false;  // the function of a row's first half multiplies its second half
};

}  // namespace strain
