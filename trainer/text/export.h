#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/text/added_tokens.h"
#include "trainer/text/description.h"

namespace strain::text {

// Files that give the described tokenizer wherever they are put. `added` is the description's list with ids.
std::vector<ExportedFile> export_files(const Description& description, std::span<const AddedToken> added);

// Makes `chat_template` the files' own.
void replace_chat_template(std::vector<ExportedFile>& files, std::string_view chat_template);

// The same for a description and for that of its export.
std::string fingerprint_of(const Description& description, std::span<const AddedToken> added);

}  // namespace strain::text
