#include "trainer/remote/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>
#include <memory>

#include "runtime/error.h"
#include "trainer/io/input_file.h"

namespace strain::hub {
namespace {

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL refuses to compute a hash. Check OpenSSL's configuration.");
}

class Digest {
 public:
  explicit Digest(const EVP_MD* kind) { check(EVP_DigestInit(context_.get(), kind) == 1); }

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

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string sha256(std::string_view bytes) {
  Digest digest(EVP_sha256());
  digest.add(bytes);
  return digest.finish();
}

std::string sha256_of_file(const std::filesystem::path& path) {
  InputFile file(path, "a file to hash");
  return Digest(EVP_sha256()).finish_with(file);
}

std::string git_hash_of_file(const std::filesystem::path& path, size_t digits) {
  InputFile file(path, "the download");
  Digest digest(digits == kSha1Digits ? EVP_sha1() : EVP_sha256());
  digest.add(fmt::format("blob {}{}", file.size_bytes(), '\0'));
  return digest.finish_with(file);
}

}  // namespace strain::hub
