// Finds out when a program last saved its work, which is the only sign of progress that outlasts a failure.
#pragma once

#include <filesystem>
#include <optional>

namespace strain::spank {

using SaveTime = std::optional<std::filesystem::file_time_type>;

// Returns when the file, or any file below the folder, last changed. Returns nothing if there is no such
// file.
SaveTime newest_file(const std::filesystem::path& path);

// Returns when the newest checkpoint-N of strain's or transformers' output folder was written.
SaveTime newest_checkpoint(const std::filesystem::path& output_folder);

}  // namespace strain::spank
