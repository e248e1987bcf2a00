// A file has this layout, in the machine's byte order:
//   kReferenceMagic | the origin | a ReferenceEntry for each pair | the digest of all the bytes before it
#include "trainer/tasks/reference.h"

#include <stdexcept>

#include "runtime/wire.h"
#include "trainer/io/digest.h"

namespace strain {
namespace {

// Raise this version whenever the layout or the keys change.
constexpr std::string_view kReferenceMagic = "strain reference 1\n";

struct ReferenceEntry {
  uint64_t key;
  Reference::Values values;
};

std::string seal_of(std::string_view bytes) {
  Digest digest;
  digest.add_field(bytes);
  return digest.hex();
}

}  // namespace

uint64_t Reference::key_of(const Example& example) {
  Digest digest;
  for (const std::string_view part :
       {to_wire(example.source), to_wire(example.labels), to_wire(example.lengths)})
    digest.add_field(part);
  return std::stoull(digest.hex().substr(0, 2 * sizeof(uint64_t)), nullptr, 16);
}

const Reference::Values& Reference::of(const Example& example) const {
  const auto found = values_.find(key_of(example));
  if (found == values_.end()) throw std::logic_error("a pair is used whose reference has not been computed");
  return found->second;
}

std::string Reference::to_bytes(std::string_view origin) const {
  std::string bytes = std::string(kReferenceMagic).append(origin);
  for (const auto& [key, values] : values_) bytes += to_wire(ReferenceEntry{key, values});
  return bytes + seal_of(bytes);
}

std::optional<Reference> Reference::from_bytes(std::string_view bytes, std::string_view origin) {
  const std::string header = std::string(kReferenceMagic).append(origin);
  if (!bytes.starts_with(header) || bytes.size() < header.size() + Digest::kDigits) return std::nullopt;
  const std::string_view sealed = bytes.substr(0, bytes.size() - Digest::kDigits);
  if (!bytes.ends_with(seal_of(sealed))) return std::nullopt;
  Reference reference;
  for (const auto& [key, values] : from_wire<std::vector<ReferenceEntry>>(sealed.substr(header.size())))
    reference.add(key, values);
  return reference;
}

}  // namespace strain
