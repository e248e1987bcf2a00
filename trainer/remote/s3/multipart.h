#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "trainer/io/input_file.h"
#include "trainer/remote/s3/bucket.h"

namespace strain::remote {

// Uploads an object in parts. The object appears only once it is complete. If this is destroyed before then,
// it tells the server to drop the parts, which would otherwise be kept and billed.
class MultipartUpload {
 public:
  MultipartUpload(Bucket& bucket, std::string key, const std::map<std::string, std::string>& headers);
  ~MultipartUpload();
  MultipartUpload(const MultipartUpload&) = delete;
  MultipartUpload& operator=(const MultipartUpload&) = delete;

  // Sends the parts over several connections, each of which holds one part in memory.
  void send(const InputFile& file);

  // Builds the request that joins the parts into the object. `perform` must send it, and throw if it fails.
  void complete(const std::function<void(const S3Request&)>& perform);

 private:
  Bucket& bucket_;
  std::string key_;
  std::string id_;  // empty once the upload is complete
  std::vector<std::string> tags_;
};

// A file of at most this size is sent in one request.
constexpr int64_t kPartBytes = 16 << 20;

// Returns the part size for a file. S3 allows at most 10,000 parts.
int64_t part_bytes_for(int64_t file_bytes);

std::string read_part(const InputFile& file, int64_t offset_bytes, int64_t size_bytes);

}  // namespace strain::remote
