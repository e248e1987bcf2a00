#include "spank/step/secrets.h"

#include <sys/random.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "spank/base/text.h"

namespace strain::spank {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdef";
constexpr size_t kSecretDigits = 32;

}  // namespace

Secrets Secrets::generate() {
  std::array<unsigned char, 3 * kSecretDigits> bytes{};
  if (getrandom(bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw Refusal(std::string("cannot get random bytes for the step's secret: ") + std::strerror(errno));
  std::string digits;
  for (const unsigned char byte : bytes) digits += kHexDigits[byte % kHexDigits.size()];
  return decode(digits).value_or(Secrets());
}

std::optional<Secrets> Secrets::decode(std::string_view text) {
  if (text.size() != 3 * kSecretDigits || text.find_first_not_of(kHexDigits) != std::string_view::npos)
    return std::nullopt;
  const auto part = [&](size_t index) {
    return std::string(text.substr(index * kSecretDigits, kSecretDigits));
  };
  return Secrets{part(0), part(1), part(2)};
}

bool matches_secret(std::string_view given, std::string_view secret) {
  if (secret.empty() || given.size() != secret.size()) return false;
  int difference = 0;
  for (size_t i = 0; i < secret.size(); ++i) difference |= given[i] ^ secret[i];
  return difference == 0;
}

}  // namespace strain::spank
