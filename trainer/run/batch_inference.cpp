#include "trainer/run/batch_inference.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "runtime/error.h"
#include "trainer/generate/prompt_queue.h"
#include "trainer/io/digest.h"
#include "trainer/kernels/random.h"
#include "trainer/memory/job_memory.h"
#include "trainer/run/inference_model.h"
#include "trainer/run/libtorch.h"
#include "trainer/run/prompt_file.h"
#include "trainer/run/stopwatch.h"

namespace strain {
namespace {

// The ranks send their completions to the first after each round. A rank's batch goes on in the next round,
// so a round's end costs only the wait for one forward pass.
constexpr double kRoundSeconds = 5;
constexpr double kSecondsBetweenReports = 30;

// Works like Job::exchange(), for any number of bytes.
std::vector<std::string> exchange_in_pieces(Job& job, std::string_view mine) {
  constexpr size_t kPieceBytes = 1 << 19;
  std::vector<std::string> all(job.self().size);
  for (bool has_more = true; has_more;) {
    const std::vector<std::string> pieces = job.exchange(mine.substr(0, kPieceBytes));
    mine.remove_prefix(std::min(mine.size(), kPieceBytes));
    has_more = std::ranges::count(pieces, kPieceBytes, &std::string::size) > 0;
    for (size_t rank = 0; rank < all.size(); ++rank) all[rank] += pieces[rank];
  }
  return all;
}

// Returns a digest of what a completion depends on besides its prompt. Two trained models differ everywhere,
// so the start of each tensor tells them apart.
std::string digest_of_settings(const GenerateFlags& flags, const Pretrained& pretrained,
                               const Decoding& decoding) {
  Digest digest;
  digest.add_field(
      fmt::format("{} {} {}", name_of(flags.precision), flags.seed, describe_decoding(decoding)));
  for (const std::string& key : pretrained.config.keys())
    digest.add_field(key + pretrained.config.shown(key));
  for (const UnitSpec& unit : pretrained.model.units) {
    for (const ParamSpec& param : unit.params) {
      for (const TensorSpec& tensor : param.tensors) {
        std::vector<float> start(std::min<int64_t>(64, tensor.numel()));
        pretrained.weights(tensor, 0, start);
        digest.add(std::as_bytes(std::span(start)));
      }
    }
  }
  return digest.hex();
}

void require_same_work(Job& job, std::span<const PromptRecord> records) {
  Digest digest;
  for (const PromptRecord& record : records) digest.add_field(record.key);
  const bool agrees = job.broadcast(digest.hex()) == digest.hex();
  job.together([&] {
    if (!agrees)
      throw Error(
          "this rank's prompts, model or settings differ from rank 0's. Give every node the same flags and "
          "files.");
  });
}

// Deals the prompts that have no completion yet to the ranks in turn, longest first, so that all get about
// the same work.
std::vector<Prompt> take_my_prompts(Job& job, std::vector<PromptRecord>& records,
                                    const std::optional<ProgressFile>& progress, uint64_t seed) {
  std::string is_missing;
  for (size_t i = 0; progress && i < records.size(); ++i)
    is_missing += progress->completions().contains(records[i].key) ? '0' : '1';
  is_missing = exchange_in_pieces(job, is_missing).front();
  std::vector<int64_t> missing;
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    if (is_missing[i] == '1') missing.push_back(i);
  }
  std::ranges::stable_sort(missing, std::greater(), [&](int64_t i) { return records[i].prompt.size(); });
  std::vector<Prompt> mine;
  for (size_t turn = job.self().rank; turn < missing.size(); turn += job.self().size)
    mine.push_back(
        {missing[turn], std::move(records[missing[turn]].prompt), derive(seed, missing[turn] + 1)});
  return mine;
}

// Call it once the weights are loaded. Half of the memory that they leave is for the activations.
QueueLimits limits_for(Job& job, const Device& device, const GenerateFlags& flags) {
  const AvailableMemory memory = measure_job_memory(job, device, flags.precision).available;
  return {.sequences = flags.batch.batch_size,
          .cache_bytes = (device.is_gpu() ? memory.gpu_bytes : memory.host_bytes) / 2,
          .element_bytes = element_bytes(flags.precision)};
}

// What all ranks together have done in this job.
struct Tally {
  int64_t completions = 0, tokens = 0, busy_ranks = 0;
};

Tally sum_over_ranks(Job& job, const Tally& mine) {
  Tally all;
  for (const Tally& each : job.gather(mine))
    all = {all.completions + each.completions, all.tokens + each.tokens, all.busy_ranks + each.busy_ranks};
  return all;
}

// Returns the number of generated tokens.
int64_t work_through(Job& job, PromptQueue& queue, const Prompter& prompter,
                     std::span<const PromptRecord> records, std::optional<ProgressFile>& progress,
                     int64_t done_before) {
  Stopwatch since_report;
  for (Tally mine;;) {
    std::string lines;
    job.together([&] {
      for (const Stopwatch round; !queue.is_done() && round.seconds() < kRoundSeconds;) {
        for (Completion& completion : queue.advance()) {
          ++mine.completions;
          mine.tokens += std::ssize(completion.tokens);
          lines += completion_line(records[completion.id].key, prompter.answer(std::move(completion.tokens)));
        }
        if (progress) progress->append(std::exchange(lines, ""));
      }
    });
    const std::vector<std::string> all_lines = exchange_in_pieces(job, lines);
    job.on_first_rank([&] {
      for (const std::string& each : all_lines) progress.value().append(each);
    });
    mine.busy_ranks = queue.is_done() ? 0 : 1;
    const Tally all = sum_over_ranks(job, mine);
    if (all.busy_ranks == 0) return all.tokens;
    if (since_report.seconds() < kSecondsBetweenReports) continue;
    Console(job).say("completed {} of {} records", done_before + all.completions, records.size());
    since_report = {};
  }
}

}  // namespace

void complete_file(Job& job, const GenerateFlags& flags) {
  const Console console(job);
  console.notes(flags.notes);
  std::filesystem::path output;
  job.on_first_rank([&] { output = checked_output_file(flags.batch); });
  const auto device = open_compute_device(job, flags.model.use_cpu, flags.precision);
  Commits commits;
  const auto pretrained = open_pretrained(job, flags.model, /*task=*/nullptr, flags.seed, commits);
  const auto prompter =
      job.make_together([&] { return std::make_unique<Prompter>(flags, *pretrained, console); });
  std::vector<PromptRecord> records = job.make_together([&] {
    return read_prompt_file(flags, pretrained->model, *prompter,
                            digest_of_settings(flags, *pretrained, prompter->decoding()), job);
  });
  require_same_work(job, records);

  std::optional<ProgressFile> progress;  // only on the first rank
  int64_t done_before = 0;
  job.on_first_rank([&] {
    const Completions& earlier = progress.emplace(output.string() + ".progress").completions();
    done_before =
        std::ranges::count_if(records, [&](const PromptRecord& each) { return earlier.contains(each.key); });
    if (!earlier.empty())
      console.say(
          "resume  an earlier run has completed {} of the {} records with this model and these settings",
          done_before, records.size());
  });
  std::vector<Prompt> mine = take_my_prompts(job, records, progress, flags.seed);

  const std::unique_ptr<Communicator> communicator = connect(job, *device);
  const auto model = job.make_together(
      [&] { return std::make_unique<InferenceModel>(*pretrained, flags.precision, *device, *communicator); });
  PromptQueue queue(model->inference(), prompter->decoding(), std::move(mine),
                    limits_for(job, *device, flags));
  const Stopwatch stopwatch;
  const int64_t tokens = work_through(job, queue, *prompter, records, progress, done_before);
  const double seconds = stopwatch.seconds();

  job.on_first_rank([&] {
    write_completed(output, records, progress.value().completions());
    progress.value().remove();
  });
  console.say("wrote {} record{} to {}; generated {} tokens in {:.1f} s, {:.0f} tokens/s", records.size(),
              records.size() == 1 ? "" : "s", flags.batch.output_file, tokens, seconds,
              static_cast<double>(tokens) / seconds);
}

}  // namespace strain
