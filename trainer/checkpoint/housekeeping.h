// Publishes and removes checkpoints. The caller must hold the folder's lock. Whenever the process dies, every
// folder that has a checkpoint's name is complete.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace strain {

// Returns the folder in which a checkpoint is written before it is published. `token` is 16 hexadecimal
// digits that are unique to this job.
std::filesystem::path staging_folder(const std::filesystem::path& output, int64_t step,
                                     std::string_view token);

// Returns the folder beside `staging` in which each rank leaves the checksums of what it wrote.
std::filesystem::path receipts_folder(const std::filesystem::path& staging);

// Calls fsync() on a file or a folder. Does nothing if the path does not exist.
void flush_to_disk(const std::filesystem::path& path);

// Renames the complete, flushed `staging` to checkpoint-STEP, and flushes the rename. Anything that had that
// name is set aside.
void publish(const std::filesystem::path& staging, int64_t step);

// Renames `entry` to `name`, or to "NAME.2" and so on if that is taken. Returns the new path.
std::filesystem::path rename_to_free_name(const std::filesystem::path& entry, const std::string& name);

// Renames the checkpoint to "WHY-checkpoint-N", and returns that name.
std::string set_aside(const std::filesystem::path& checkpoint, std::string_view why);

// Returns false for a symbolic link, a write-protected folder, or a checkpoint whose manifest cannot be read.
bool is_removable(const std::filesystem::path& checkpoint);

// Removes the files that still match the manifest, and then the folder if it is empty, so a user's own files
// stay. Does nothing and returns false if the checkpoint is not removable.
bool remove_checkpoint(const std::filesystem::path& checkpoint);

// Like remove_checkpoint(), but it only renames the checkpoint, which stays intact until remove_replaced().
bool mark_replaced(const std::filesystem::path& checkpoint);
void remove_replaced(const std::filesystem::path& output);

// Returns whether this is the temporary name of a checkpoint that is being written, removed or replaced.
bool is_leftover(std::string_view name);

// Removes what an interrupted save or removal has left behind.
void remove_leftovers(const std::filesystem::path& output);

// Returns the bytes that remove_leftovers() would free, plus those of the removable checkpoints of `steps`.
int64_t reclaimable_bytes(const std::filesystem::path& output, const std::vector<int64_t>& steps = {});

}  // namespace strain
