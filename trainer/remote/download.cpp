#include "trainer/remote/download.h"

#include <algorithm>
#include <array>

#include "trainer/io/file.h"
#include "trainer/io/unicode.h"

namespace strain::remote {
namespace {

// Returns whether strain reads the file into memory in one piece, in which case a very large one is useless.
bool is_read_whole(ContentKind kind, const std::string& file) {
  if (kind != ContentKind::kModel)
    return kind == ContentKind::kDataset && (file == "README.md" || file == ".huggingface.yaml");
  return std::ranges::any_of(std::array{".json", ".jinja", ".txt", ".model", ".tiktoken", ".py"},
                             [&](const char* extension) { return file.ends_with(extension); });
}

void download_file(const Cache& cache, ContentKind kind, Source& source, const std::string& commit,
                   const RemoteFile& file, const Notify& notify) {
  const bool is_limited = is_read_whole(kind, file.name);
  const auto check_size = [&](int64_t bytes) {
    if (!is_limited || bytes <= kMaxTextBytes) return;
    throw Error(
        "{}: its {} is larger than {} MiB, which is the most that strain reads of such a file. Check the "
        "name.",
        cache.name(), file.name, kMaxTextBytes >> 20);
  };
  check_size(file.size_bytes.value_or(0));
  const auto write_blob = [&](OutputFile& blob) {
    if (const int64_t megabytes = file.size_bytes.value_or(0) / 1'000'000; megabytes > 0) {
      notify(fmt::format("{}: downloading {} ({} MB)", cache.name(), file.name, megabytes));
    }
    int64_t received_bytes = 0;
    source.read(file, [&](std::string_view bytes) {
      check_size(received_bytes += std::ssize(bytes));
      blob.append(std::as_bytes(std::span(bytes)));
    });
    source.verify(file, blob.partial_path());
  };
  cache.add(commit, file.name, file.hash, write_blob, [&] {
    notify(fmt::format("{}: waiting for another job that is downloading {}", cache.name(), file.name));
  });
}

}  // namespace

void download_snapshot(const Cache& cache, ContentKind kind, Source& source, const std::string& commit,
                       const Gather& gather, const Notify& notify) {
  std::vector<std::string> absent;
  Listing listed;
  const auto obtain = [&](const std::string& file) {
    if (!is_plain_path(file)) {
      throw Error("{}: its file {} has a name that is not a safe relative path. Rename it at the source.",
                  cache.name(), in_quotes(file));
    }
    if (cache.has(commit, file)) return true;
    if (cache.is_known_absent(commit, file)) return false;
    const FindResult found = source.find(file);
    if (found.file) download_file(cache, kind, source, commit, *found.file, notify);
    if (found.is_surely_absent) absent.push_back(file);
    return found.file.has_value();
  };
  const auto files = [&] {
    const Listing known = cache.listing(commit);
    return paths_of(known.empty() ? listed = source.list() : known);
  };
  const std::string missing = gather({cache.snapshot(commit), obtain, files});
  if (!missing.empty()) throw Error("{}: it has no {}. Check the name.", cache.name(), missing);
  // Absent files are recorded only after success, so that a mirror that lacks a required file is asked again
  // next time.
  for (const std::string& file : absent) cache.set_absent(commit, file);
  if (!listed.empty()) cache.set_listing(commit, listed);
}

}  // namespace strain::remote
