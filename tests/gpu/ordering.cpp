#include "tests/gpu/ordering.h"

#include <algorithm>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <tuple>

namespace strain::test {
namespace {

// A vector clock. For each stream, it holds the last line of the trace whose work is known to have finished.
using Clock = std::map<uint64_t, size_t>;

void join(Clock& clock, const Clock& other) {
  for (const auto& [stream, line] : other) clock[stream] = std::max(clock[stream], line);
}

// Maps a use (start, end, whether it writes) to the latest line on which one stream made it.
using LastUses = std::map<std::tuple<uint64_t, uint64_t, bool>, size_t>;

// Returns the line of a use that conflicts with `use` and comes after line `over`, or 0 if there is none.
size_t conflict(const LastUses& uses, const Use& use, size_t over) {
  for (const auto& [range, line] : uses) {
    const auto [start, end, writes] = range;
    if (start >= use.start + use.bytes) break;
    if (line > over && end > use.start && (writes || use.writes)) return line;
  }
  return 0;
}

std::string describe(const Trace& trace, size_t line) {
  const Call& call = trace[line - 1];
  return call.name + " (line " + std::to_string(line) + ", stream " + std::to_string(call.stream) + ")";
}

// With `one_host`, what any thread has waited for counts for all.
std::string first_race_in(const std::string& memory, const Trace& trace, bool one_host) {
  std::map<uint64_t, Clock> streams, threads;
  std::map<std::string, Clock> events;
  std::map<uint64_t, LastUses> last_uses;
  for (size_t line = 1; line <= trace.size(); ++line) {
    const Call& call = trace[line - 1];
    Clock& host = threads[one_host ? 0 : call.thread];
    if (call.kind == "block") {
      join(host, events[call.name]);
      continue;
    }
    Clock& clock = streams[call.stream];
    join(clock, host);
    clock[call.stream] = line;
    if (call.kind == "wait") join(clock, events[call.name]);
    if (call.kind == "record") events[call.name] = clock;
    for (const Use& use : call.uses) {
      if (use.memory != memory) continue;
      for (const auto& [stream, uses] : last_uses) {
        if (const size_t earlier = stream == call.stream ? 0 : conflict(uses, use, clock[stream]))
          return describe(trace, line) + " may overtake " + describe(trace, earlier) + " in " + memory +
                 " memory";
      }
      last_uses[call.stream][{use.start, use.start + use.bytes, use.writes}] = line;
    }
  }
  return {};
}

}  // namespace

Trace parse_trace(const std::string& text) {
  Trace trace;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    Call& call = trace.emplace_back();
    words >> call.thread >> call.stream >> call.kind >> call.name;
    while (words && !words.eof()) {
      char access = 0;
      Use& use = call.uses.emplace_back();
      words >> access >> use.memory >> use.start >> use.bytes;
      use.writes = access == 'w';
    }
    if (!words) throw std::runtime_error("not a line of a trace: " + line);
  }
  return trace;
}

bool is_sum_for_host(const Trace& trace, Trace::const_iterator call) {
  if (call->kind != "collective" || !call->name.starts_with("all_reduce")) return false;
  const auto next = std::find_if(call + 1, trace.end(), [&](const Call& later) {
    return later.stream == call->stream && !later.uses.empty();
  });
  return next != trace.end() && next->name == "download";
}

Trace work_beside(const Trace& trace, Trace::const_iterator call) {
  std::set<uint64_t> streams_after{call->stream};
  std::map<std::string, bool> events_after;
  Trace beside;
  for (++call; call != trace.end() && !(call->kind == "block" && events_after[call->name]); ++call) {
    if (call->kind == "wait" && events_after[call->name]) streams_after.insert(call->stream);
    if (call->kind == "record") events_after[call->name] = streams_after.contains(call->stream);
    if (!call->uses.empty() && !streams_after.contains(call->stream)) beside.push_back(*call);
  }
  return beside;
}

// Pinned memory also passes through the host's worker threads, and the trace does not show how threads wait
// for each other.
std::string first_race(const Trace& trace) {
  const std::string race = first_race_in("device", trace, /*one_host=*/false);
  return race.empty() ? first_race_in("pinned", trace, /*one_host=*/true) : race;
}

}  // namespace strain::test
