#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "trainer/io/input_file.h"

struct z_stream_s;

namespace strain {

inline bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b\x08"); }

// Unpacks a gzip file, or several that were joined with cat.
class Gunzip {
 public:
  // `head` is what has been read of the file so far.
  explicit Gunzip(std::string head);

  // The next bytes, fewer than `count` only at the end of the file.
  std::string read(InputFile& file, size_t count);

 private:
  struct End {
    void operator()(z_stream_s* stream) const;
  };

  std::unique_ptr<z_stream_s, End> stream_;
  std::string packed_;
  size_t used_ = 0;
  bool in_member_ = false;
};

}  // namespace strain
