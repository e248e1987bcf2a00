// Putting checkpoints in their place and removing them, for the holder of the folder's guard. Whenever a
// process dies, each folder that has a checkpoint's name is whole.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace strain {

// Where a checkpoint is put together. `token` is 16 hexadecimal digits that no other job has.
std::filesystem::path staging_folder(const std::filesystem::path& output, int64_t step,
                                     std::string_view token);

// Beside it, for what its writers tell each other.
std::filesystem::path receipts_folder(const std::filesystem::path& staging);

// Of a file or a folder. One that does not exist needs none.
void flush_to_disk(const std::filesystem::path& path);

// Gives the whole, durable `staging` its name, durably. What had the name is set aside.
void publish(const std::filesystem::path& staging, int64_t step);

// Renames it to "WHY-checkpoint-N", and returns that name.
std::string set_aside(const std::filesystem::path& checkpoint, std::string_view why);

// Removes the files that its manifest lists, and then the folder if that leaves it empty. Does nothing, and
// returns false, for a symbolic link, a write-protected folder or a manifest that cannot be read.
bool remove_checkpoint(const std::filesystem::path& checkpoint);

// Keeps the checkpoint of `step` and the newest before it, `limit` in all.
void prune(const std::filesystem::path& output, int64_t step, int64_t limit);

// What an interrupted save or removal has left.
void remove_leftovers(const std::filesystem::path& output);

// The size of those, and if asked of the checkpoints as well.
int64_t reclaimable_bytes(const std::filesystem::path& output, bool with_checkpoints);

}  // namespace strain
