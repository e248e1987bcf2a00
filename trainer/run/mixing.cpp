#include "trainer/run/mixing.h"

#include "runtime/error.h"
#include "trainer/data/files/file_list.h"
#include "trainer/report/console.h"

namespace strain {
namespace {

std::vector<std::filesystem::path> files_of_part(Job& job, const MixturePart& part, Commits& commits) {
  if (part.dataset_name.empty()) {
    const std::vector<std::string> local = locate_data_files(job, part.files, commits);
    return job.make_together([&] { return list_files(local, part.split); });
  }
  const DataFlags source{.dataset_name = part.dataset_name, .dataset_config_name = part.config_name};
  const DatasetSplits wanted{.validation = false,
                             .train_name = part.split,
                             .data_dir = part.data_dir,
                             .data_files = part.files,
                             .place = part.place};
  return locate_dataset(job, source, wanted, commits).train;
}

// --max_train_samples and --max_eval_samples take from each part in proportion, which keeps the mixture's
// shares.
void limit_samples(std::vector<Selection>& parts, std::optional<int64_t> limit) {
  std::vector<int64_t> sizes;
  sizes.reserve(parts.size());
  int64_t all = 0;
  for (const Selection& part : parts) all += sizes.emplace_back(part.sample.value().size());
  if (!limit || *limit >= all) return;
  const std::vector<int64_t> limits = apportion(*limit, sizes);
  for (size_t i = 0; i < parts.size(); ++i) parts[i].max_samples = limits[i];
  std::erase_if(parts, [](const Selection& part) { return part.max_samples == 0; });
}

}  // namespace

std::vector<Selection> locate_mixture(Job& job, const DataFlags& flags, Commits& commits) {
  std::vector<Selection> parts;
  parts.reserve(flags.mixture.parts.size());
  for (const MixturePart& part : flags.mixture.parts) {
    parts.push_back({.files = files_of_part(job, part, commits),
                     .dataset_name = part.dataset_name,
                     .part_name = part.name,
                     .columns = part.columns});
  }
  return parts;
}

MixedRecords mix(Job& job, const DataFlags& flags, std::span<const Selection> parts,
                 std::span<const int64_t> records) {
  Mixture mixture = flags.mixture;
  const bool has_validation_file = !flags.validation_files.empty();
  if (!mixture.holds_out() && flags.held_out_percent() > 0)
    mixture.test_size = flags.held_out_percent() / 100;
  if (has_validation_file) mixture.test_size.reset();
  const std::vector<PartSize> sizes = job.make_together([&] { return part_sizes(mixture, records); });

  MixedRecords mixed;
  for (size_t i = 0; i < parts.size(); ++i) {
    const auto add = [&](std::vector<Selection>& list, int64_t first, int64_t count) {
      if (count == 0) return;
      Selection& part = list.emplace_back(parts[i]);
      part.is_held_out = &list == &mixed.held_out;
      part.sample = {sizes[i].pool, first, first + count, mixture.seed};
    };
    const int64_t held_out = has_validation_file ? 0 : sizes[i].held_out;
    add(mixed.train, held_out, sizes[i].train);
    add(mixed.held_out, 0, held_out);
    Console(job).note(fmt::format("mixture: {} gives {} of its {} records to training, and {} to evaluation",
                                  parts[i].part_name, sizes[i].train, records[i], held_out));
  }
  limit_samples(mixed.train, flags.max_train_samples);
  limit_samples(mixed.held_out, flags.max_eval_samples);
  return mixed;
}

}  // namespace strain
