#include "trainer/io/decompressor.h"

#include <zlib.h>
#include <zstd.h>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr size_t kCompressedChunkBytes = 1 << 16;

class Gzip : public Decompressor {
 public:
  explicit Gzip(std::string_view head) : Decompressor("gzip", head) {
    constexpr int kGzipHeader = 16;
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }
  Gzip(const Gzip&) = delete;
  Gzip& operator=(const Gzip&) = delete;

 private:
  Step step(std::span<char> compressed, std::span<char> decompressed) override {
    stream_.next_in = reinterpret_cast<Bytef*>(compressed.data());
    stream_.avail_in = static_cast<uInt>(compressed.size());
    stream_.next_out = reinterpret_cast<Bytef*>(decompressed.data());
    stream_.avail_out = static_cast<uInt>(decompressed.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    if (status == Z_STREAM_END) {
      inflateReset(&stream_);
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      return {.damage = stream_.msg ? stream_.msg : zError(status)};
    }
    return {compressed.size() - stream_.avail_in, decompressed.size() - stream_.avail_out,
            status == Z_STREAM_END};
  }

  z_stream stream_{};
};

class Zstd : public Decompressor {
 public:
  explicit Zstd(std::string_view head) : Decompressor("zstd", head) {
    if (!stream_) throw std::bad_alloc();
    // Large corpora are often compressed with `zstd --long=31`, which libzstd refuses by default.
    ZSTD_DCtx_setParameter(stream_.get(), ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

 private:
  Step step(std::span<char> compressed, std::span<char> decompressed) override {
    ZSTD_inBuffer input{compressed.data(), compressed.size(), 0};
    ZSTD_outBuffer output{decompressed.data(), decompressed.size(), 0};
    const size_t status = ZSTD_decompressStream(stream_.get(), &output, &input);
    return {input.pos, output.pos, status == 0, ZSTD_isError(status) ? ZSTD_getErrorName(status) : nullptr};
  }

  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> stream_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

[[noreturn]] void refuse_compressed(const InputFile& file, const char* format, std::string_view fault) {
  throw Error("{}: cannot unpack {}: the {} data {}. Copy or download it again.", file.path().string(),
              file.role(), format, fault);
}

}  // namespace

std::unique_ptr<Decompressor> Decompressor::open(std::string_view head) {
  if (head.starts_with("\x1f\x8b\x08")) return std::make_unique<Gzip>(head);
  // pzstd starts its files with a skippable frame.
  if (head.starts_with("\x28\xb5\x2f\xfd") || head.starts_with("\x50\x2a\x4d\x18")) {
    return std::make_unique<Zstd>(head);
  }
  return nullptr;
}

std::string Decompressor::read(InputFile& file, size_t count) {
  std::string bytes(count, '\0');
  size_t filled = 0;
  while (filled < count) {
    if (used_bytes_ == compressed_.size()) {
      compressed_ = file.read(kCompressedChunkBytes);
      used_bytes_ = 0;
    }
    if (compressed_.empty() && !is_within_stream_) break;
    const Step done = step(std::span(compressed_).subspan(used_bytes_), std::span(bytes).subspan(filled));
    if (done.damage != nullptr) refuse_compressed(file, format_, fmt::format("is damaged ({})", done.damage));
    is_within_stream_ = !done.ends_stream;
    if (compressed_.empty() && done.written_bytes == 0 && is_within_stream_) {
      refuse_compressed(file, format_, "ends early");
    }
    used_bytes_ += done.read_bytes;
    filled += done.written_bytes;
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace strain
