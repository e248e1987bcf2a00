#pragma once

namespace strain {

struct Activation {
  enum Function { kRelu, kGeluTanh, kSilu, kGelu };

  Function function = kRelu;
  bool gated = false;  // if set, the output is function(first half of the row) * second half, as in SwiGLU
};

}  // namespace strain
