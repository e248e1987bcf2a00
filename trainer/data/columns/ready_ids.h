// Records for sft that are already tokenized.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/columns/unread_fields.h"
#include "trainer/data/records.h"

namespace strain {

// As in transformers, a label stands at its own token.
struct Labelled {
  std::vector<int32_t> ids;
  std::vector<int32_t> labels;
};

struct ReadyIds {
  std::vector<Labelled> examples;  // several where the record is a pack
  std::vector<UnreadField> unread;
};

// Nothing if the record has no `input_ids`. Columns that are among `ignored` count as absent.
std::optional<ReadyIds> read_ready_ids(const Record& record, std::span<const std::string> ignored);

}  // namespace strain
