#include "trainer/io/gzip.h"

#include <zlib.h>

#include "runtime/error.h"

namespace strain {
namespace {

constexpr size_t kPackedChunkBytes = 1 << 16;
constexpr int kGzipHeader = 16;

[[noreturn]] void refuse(const InputFile& file, std::string_view cause) {
  throw Error("{}: cannot unpack {}: {}. Copy or download it again.", file.path().string(), file.role(),
              cause);
}

}  // namespace

void Gunzip::End::operator()(z_stream* stream) const {
  inflateEnd(stream);
  delete stream;
}

Gunzip::Gunzip(std::string head) : stream_(new z_stream{}), packed_(std::move(head)) {
  if (inflateInit2(stream_.get(), MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
}

std::string Gunzip::read(InputFile& file, size_t count) {
  std::string bytes(count, '\0');
  stream_->next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream_->avail_out = static_cast<uInt>(count);
  while (stream_->avail_out > 0) {
    if (used_ == packed_.size()) {
      packed_ = file.read(kPackedChunkBytes);
      used_ = 0;
    }
    if (packed_.empty() && !in_member_) break;
    stream_->next_in = reinterpret_cast<Bytef*>(packed_.data() + used_);
    stream_->avail_in = static_cast<uInt>(packed_.size() - used_);
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    used_ = packed_.size() - stream_->avail_in;
    in_member_ = status == Z_OK;
    if (status == Z_STREAM_END) {
      inflateReset(stream_.get());
    } else if (status == Z_BUF_ERROR) {
      refuse(file, "the gzip data ends early");
    } else if (status != Z_OK) {
      refuse(file,
             fmt::format("the gzip data is damaged ({})", stream_->msg ? stream_->msg : zError(status)));
    }
  }
  bytes.resize(count - stream_->avail_out);
  return bytes;
}

}  // namespace strain
