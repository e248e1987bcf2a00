#include "trainer/remote/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "runtime/error.h"
#include "trainer/io/input_file.h"

namespace strain::remote {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL refuses to compute a hash. Check OpenSSL's configuration.");
}

class Hasher {
 public:
  explicit Hasher(const EVP_MD* kind) { check(EVP_DigestInit(context_.get(), kind) == 1); }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    check(EVP_DigestFinal(context_.get(), digest.data(), &size) == 1);
    return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
  }

  std::string finish_with(InputFile& file) {
    for (std::string bytes; !(bytes = file.read(1 << 20)).empty();) add(bytes);
    return finish();
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string sha256(std::string_view bytes) {
  Hasher digest(EVP_sha256());
  digest.add(bytes);
  return digest.finish();
}

std::string sha256_of_file(const std::filesystem::path& path) {
  InputFile file(path, "a file to hash");
  return Hasher(EVP_sha256()).finish_with(file);
}

std::string git_hash_of_file(const std::filesystem::path& path, size_t digits) {
  InputFile file(path, "the download");
  Hasher digest(digits == kSha1Digits ? EVP_sha1() : EVP_sha256());
  digest.add(fmt::format("blob {}{}", file.size_bytes(), '\0'));
  return digest.finish_with(file);
}

}  // namespace strain::remote
