#include "trainer/hub/digest.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
#include <memory>

#include "runtime/error.h"
#include "trainer/io/input_file.h"

namespace strain::hub {
namespace {

using DigestBytes = std::array<unsigned char, EVP_MAX_MD_SIZE>;

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL refuses to compute a hash. Check OpenSSL's configuration.");
}

class Digest {
 public:
  explicit Digest(const EVP_MD* kind) { check(EVP_DigestInit(context_.get(), kind) == 1); }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    DigestBytes digest{};
    unsigned size = 0;
    check(EVP_DigestFinal(context_.get(), digest.data(), &size) == 1);
    return hexadecimal(std::string(digest.begin(), digest.begin() + size));
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string hexadecimal(std::string_view bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) digits += fmt::format("{:02x}", byte);
  return digits;
}

std::string sha256(std::string_view bytes) {
  Digest digest(EVP_sha256());
  digest.add(bytes);
  return digest.finish();
}

std::string hmac_sha256(std::string_view key, std::string_view message) {
  DigestBytes digest{};
  unsigned size = 0;
  check(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
             reinterpret_cast<const unsigned char*>(message.data()), message.size(), digest.data(),
             &size) != nullptr);
  return {digest.begin(), digest.begin() + size};
}

std::string hash_of_file(const std::filesystem::path& path, size_t digits) {
  InputFile file(path, "the download");
  Digest digest(digits == kSha1Digits ? EVP_sha1() : EVP_sha256());
  if (digits == kSha1Digits) digest.add(fmt::format("blob {}{}", file.size_bytes(), '\0'));
  for (std::string bytes; !(bytes = file.read(1 << 20)).empty();) digest.add(bytes);
  return digest.finish();
}

}  // namespace strain::hub
