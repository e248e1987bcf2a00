#include "trainer/remote/s3/multipart.h"

#include <atomic>
#include <future>
#include <pugixml.hpp>
#include <sstream>
#include <vector>

#include "runtime/error.h"

namespace strain::remote {
namespace {

constexpr int64_t kMaxParts = 10'000;
constexpr int64_t kConnections = 4;

std::string list_of_parts(const std::vector<std::string>& tags) {
  pugi::xml_document document;
  pugi::xml_node root = document.append_child("CompleteMultipartUpload");
  root.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
  for (size_t index = 0; index < tags.size(); ++index) {
    pugi::xml_node part = root.append_child("Part");
    part.append_child("ETag").text() = tags[index].c_str();
    part.append_child("PartNumber").text() = index + 1;
  }
  std::ostringstream text;
  document.save(text, "", pugi::format_raw);
  return text.str();
}

}  // namespace

MultipartUpload::MultipartUpload(Bucket& bucket, std::string key,
                                 const std::map<std::string, std::string>& headers)
    : bucket_(bucket),
      key_(std::move(key)),
      id_(answer_field(bucket.require({"POST", key_, {{"uploads", ""}}, "", headers}, "write"), "UploadId")) {
  if (id_.empty()) throw Error("{}: the server does not answer as S3 does. Check AWS_ENDPOINT_URL.", key_);
}

MultipartUpload::~MultipartUpload() {
  try {
    if (!id_.empty()) bucket_.attempt({"DELETE", key_, {{"uploadId", id_}}});
  } catch (const std::exception&) {  // the failure that led here is the one to report
  }
}

void MultipartUpload::send(const InputFile& file) {
  const int64_t part_bytes = part_bytes_for(file.size_bytes());
  const int64_t parts = (file.size_bytes() + part_bytes - 1) / part_bytes;
  tags_.resize(parts);
  std::atomic<int64_t> next = 0;
  const auto send_parts = [&] {
    try {
      Bucket connection = bucket_.new_connection();
      for (int64_t part = next++; part < parts; part = next++) {
        const int64_t offset = part * part_bytes;
        const std::string bytes = read_part(file, offset, std::min(part_bytes, file.size_bytes() - offset));
        const Query query{{"partNumber", std::to_string(part + 1)}, {"uploadId", id_}};
        tags_[part] = connection.require({"PUT", key_, query, bytes}, "write").header("etag");
      }
    } catch (...) {
      next = parts;
      throw;
    }
  };
  std::vector<std::future<void>> senders(std::min(parts, kConnections));
  for (std::future<void>& sender : senders) sender = std::async(std::launch::async, send_parts);
  for (std::future<void>& sender : senders) sender.get();
}

void MultipartUpload::complete(const std::function<void(const S3Request&)>& perform) {
  perform({"POST", key_, {{"uploadId", id_}}, list_of_parts(tags_)});
  id_.clear();
}

int64_t part_bytes_for(int64_t file_bytes) {
  return std::max(kPartBytes, (file_bytes + kMaxParts - 1) / kMaxParts);
}

std::string read_part(const InputFile& file, int64_t offset_bytes, int64_t size_bytes) {
  std::string bytes(size_bytes, '\0');
  file.read_at(offset_bytes, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace strain::remote
