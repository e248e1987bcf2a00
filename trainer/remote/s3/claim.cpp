#include "trainer/remote/s3/claim.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "trainer/io/json_file.h"
#include "trainer/remote/s3/replacement.h"
#include "trainer/remote/source.h"

namespace strain::remote {
namespace {

constexpr int kClaimFormat = 1;

// A competing run that started at the same moment gets this long to withdraw its claim.
constexpr int kMaxClaimRounds = 8;
constexpr std::chrono::milliseconds kClaimPause{200};

// Describes where the upload comes from. The text is stored in the claim, and shown to other jobs.
std::string place_of(const Destination& destination) {
  if (!destination.source.empty()) return "the export of " + destination.source;
  if (destination.folder.empty()) return "";
  std::error_code unreadable;
  return "the run in " +
         (weakly_canonical(absolute(destination.folder), unreadable) / "").parent_path().string();
}

}  // namespace

Claim::Claim(Prefix& prefix, const Destination& destination)
    : prefix_(prefix),
      destination_(destination),
      place_(place_of(destination)),
      name_(std::string(kClaimObjectPrefix) + tag_of(destination.run_id + ' ' + place_)) {}

std::map<std::string, StoredObject> Claim::take(Moment moment, const Notify& notify) try {
  rights_ = {.overwrite = destination_.overwrite && moment == Moment::kStart};
  prefix_.refresh();
  is_new_ = !prefix_.objects().contains(name_);
  return contend(moment, notify);
} catch (const Error&) {
  if (is_new_ && is_written_) prefix_.bucket().attempt({"DELETE", prefix_.key_of(name_)});
  throw;
}

std::map<std::string, StoredObject> Claim::contend(Moment moment, const Notify& notify) {
  std::vector<Rival> rivals = read_claims();
  // Only one job at a time can hold an output folder, so another claim from this folder is left from a job
  // that has ended.
  std::set<std::string> abandoned;
  for (const Rival& rival : rivals) {
    if (moment != Moment::kStart || place_.empty() || rival.place != place_) continue;
    abandoned.insert(rival.name);
    rights_.abandoned_runs.insert(rival.run);
  }
  for (int round = 1;; ++round, prefix_.refresh(), rivals = read_claims()) {
    std::erase_if(rivals, [&](const Rival& rival) { return abandoned.contains(rival.name); });
    if (round > kMaxClaimRounds) refuse(rivals);
    if (!rivals.empty()) {
      // If several new claims collide, the one whose name sorts first stays.
      if (is_written_ && is_new_ && rivals.front().name < name_) {
        release();
        is_written_ = false;
      }
      std::this_thread::sleep_for(kClaimPause);
      continue;
    }
    std::map<std::string, StoredObject> replaced = replaceable_objects(prefix_, destination_, rights_);
    const bool is_seen_alone = is_written_ && prefix_.objects().contains(name_);
    write(replaced);
    if (!is_seen_alone) continue;
    for (const std::string& name : abandoned) {
      prefix_.erase(name);
      notify(
          fmt::format("{}: taking over the claim that an earlier attempt at {} left", prefix_.url(), place_));
    }
    return replaced;
  }
}

void Claim::refuse(const std::vector<Rival>& rivals) const {
  if (rivals.empty()) {
    throw Error(
        "{}: the server does not list this run's claim, so another job could write there unseen. Try again.",
        prefix_.url());
  }
  throw Error(
      "{}: another job has claimed this prefix: {}. Give another prefix. If that job has ended for good, "
      "remove the object {}.",
      prefix_.url(), rivals.front().description, prefix_.url_of(rivals.front().name));
}

// Returns the other runs' claims, sorted by name. It also loads the rights that this run's own claim records.
std::vector<Claim::Rival> Claim::read_claims() {
  std::vector<Rival> rivals;
  for (const auto& [name, listed] : prefix_.objects()) {
    if (!name.starts_with(kClaimObjectPrefix) || !is_bookkeeping(name)) continue;
    Rival rival{name, "", "", "its claim cannot be read"};
    try {
      const nlohmann::json claim = parse_json(prefix_.read(name));
      if (claim.at("format") == kClaimFormat) {
        if (name == name_) rights_.accepted = claim.at("replaces");
        rival.run = claim.at("run");
        rival.place = claim.at("place");
        rival.description = fmt::format("{}, since {}", rival.place.empty() ? "a run" : rival.place,
                                        claim.at("time").get<std::string>());
        std::erase_if(rival.description, [](unsigned char byte) { return byte < ' '; });
      }
    } catch (const nlohmann::json::exception&) {  // it still counts as a claim
    } catch (const SourceChanged&) {              // so does one that is being renewed or withdrawn
    }
    if (name != name_) rivals.push_back(rival);
  }
  return rivals;
}

void Claim::write(const std::map<std::string, StoredObject>& replaced) {
  std::map<std::string, std::string> etags;
  for (const auto& [name, object] : replaced) etags[name] = object.etag;
  if (is_written_ && etags == rights_.accepted) return;
  // Replacing a model needs permission to delete. Deleting a name that does not exist tests that now, rather
  // than after the training.
  if (!replaced.empty() && destination_.overwrite)
    prefix_.erase(fmt::format("{}{:064}", kStagedObjectPrefix, 0));
  const nlohmann::json claim{{"format", kClaimFormat},
                             {"run", tag_of(destination_.run_id)},
                             {"place", place_},
                             {"time", fmt::format("{:%F %R} UTC", fmt::gmtime(std::time(nullptr)))},
                             {"replaces", etags}};
  is_written_ = true;  // set first, since the write may succeed and its response be lost
  prefix_.put(name_, claim.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

void Claim::check() const {
  if (prefix_.describe(name_)) return;
  throw Error("{}: this run's claim was removed or taken over during the upload. Give another prefix.",
              prefix_.url());
}

void Claim::release() const { prefix_.erase(name_); }

}  // namespace strain::remote
