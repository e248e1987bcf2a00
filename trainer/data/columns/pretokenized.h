// Reads records for --task sft that are already tokenized.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/columns/unread_fields.h"
#include "trainer/data/records.h"

namespace strain {

// As in transformers, labels[i] belongs to ids[i]: the labels are not shifted yet.
struct Labelled {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;
};

struct PretokenizedRecord {
  std::vector<Labelled> examples;  // several if the record is already packed
  std::vector<UnreadField> unread;
};

// Returns nothing if the record has no `input_ids`. The columns in `ignored` count as absent.
std::optional<PretokenizedRecord> read_pretokenized(const Record& record,
                                                    std::span<const std::string> ignored);

}  // namespace strain
