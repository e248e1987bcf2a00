#include "trainer/remote/s3/replacement.h"

#include <nlohmann/json.hpp>

#include "trainer/io/json_file.h"
#include "trainer/remote/digest.h"
#include "trainer/remote/s3/ownership.h"
#include "trainer/remote/source.h"

namespace strain::remote {
namespace {

constexpr int kReplacementFormat = 1;

std::optional<Replacement> parse_replacement(std::string_view text) try {
  const nlohmann::json record = parse_json(text);
  if (record.at("format") != kReplacementFormat) return std::nullopt;
  return Replacement{record.at("pivot"), record.at("pivot_mark"), record.at("before"), record.at("after")};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

}  // namespace

bool is_bookkeeping(std::string_view name) {
  return name == kReplacementRecord ||
         (name.starts_with(kStagedObjectPrefix) &&
          is_hexadecimal(name.substr(kStagedObjectPrefix.size()), kSha256Digits)) ||
         (name.starts_with(kClaimObjectPrefix) &&
          is_hexadecimal(name.substr(kClaimObjectPrefix.size()), kTagDigits));
}

std::string Replacement::text() const {
  const nlohmann::json record{{"format", kReplacementFormat},
                              {"pivot", pivot},
                              {"pivot_mark", pivot_mark},
                              {"before", before},
                              {"after", after}};
  return record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

Overlay current_overlay(Bucket& bucket, const std::string& folder, const Listing& objects) {
  if (!objects.contains(kReplacementRecord)) return {};
  const std::string key = folder + kReplacementRecord;
  const std::optional<Replacement> record =
      parse_replacement(bucket.read(key, objects.at(kReplacementRecord)));
  if (!record) {
    throw Error(
        "{}: this record of an unfinished upload is damaged, or from a newer strain. Finish the upload with "
        "the strain that began it.",
        key);
  }
  if (record->pivot.empty()) return record->after;
  if (!objects.contains(record->pivot)) return record->before;
  const Response pivot = bucket.require({"HEAD", folder + record->pivot}, "read");
  if (etag_of(pivot) != objects.at(record->pivot).id) {
    throw SourceChanged("{}{}: it changed while it was being read. Try again.", folder, record->pivot);
  }
  return pivot.header(kMarkHeader) == record->pivot_mark ? record->after : record->before;
}

}  // namespace strain::remote
