#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "trainer/io/input_file.h"
#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

// An object that is sent in parts, and appears only once it is whole. Destroyed before that, it has the
// server drop the parts, which would otherwise be kept and billed.
class MultipartUpload {
 public:
  MultipartUpload(Bucket& bucket, std::string key, const std::map<std::string, std::string>& headers);
  ~MultipartUpload();
  MultipartUpload(const MultipartUpload&) = delete;
  MultipartUpload& operator=(const MultipartUpload&) = delete;

  // Over several connections, each of which holds one part in memory.
  void send(const InputFile& file);

  // Has `perform` make the request that joins the parts into the object. It throws if that fails.
  void complete(const std::function<void(const S3Request&)>& perform);

 private:
  Bucket& bucket_;
  std::string key_;
  std::string id_;  // empty once the object is whole
  std::vector<std::string> tags_;
};

// A smaller file goes in one request.
constexpr int64_t kPartBytes = 16 << 20;

// The size of a file's parts, of which S3 takes at most 10,000.
int64_t part_bytes_for(int64_t file_bytes);

std::string read_part(const InputFile& file, int64_t offset_bytes, int64_t size_bytes);

}  // namespace strain::remote
