#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/columns/conversation.h"

namespace strain {

// A prompt with a chosen and a rejected answer, in the one form that all the supported layouts are read into.
struct PreferencePair {
  // This has two whole conversations, the chosen one first. If their kind is kCompletion, the record is plain
  // text, and each has a message for the prompt and one for the answer.
  SftRecord record;
  size_t prompt_messages = 0;    // how many messages both start with
  bool is_implicit = false;      // the record has no prompt of its own, so it is the answers' common start
  std::optional<double> margin;  // by how much the chosen answer's reward should be higher
};

// Returns the names of the columns that a file of pairs may have.
std::vector<std::string> pair_columns();

// Reads TRL's `chosen` and `rejected`, as texts or as lists of messages, with or without a `prompt`. It also
// reads LLaMA-Factory's forms: ShareGPT's `conversations` or Alpaca's `instruction` with one message or text
// for each answer, and `chosen_messages` with `rejected_messages`. Without `reads_margin`, that column counts
// as unread. The caller adds the file and the line to any Error.
PreferencePair pair_of(const Record& record, std::span<const std::string> ignored, bool reads_margin);

}  // namespace strain
