#include "spank/watch/stacks.h"

#include <algorithm>

namespace strain::spank::watch {

Words NodeStacks::encode() const {
  constexpr size_t kLongestText = 600;
  Words lines;
  const auto add = [&](const char* kind, const std::string& text) {
    if (text.empty()) return;
    std::string& line = lines.emplace_back(kind).append(" ").append(text, 0, kLongestText);
    std::ranges::replace_if(
        line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  };
  for (const RankStack& rank : ranks) {
    add("rank", join({std::to_string(rank.rank), rank.launched ? "1" : "0", std::to_string(rank.pid),
                      std::string(1, rank.state)},
                     " "));
    add("program", rank.program);
    add("kernel", rank.kernel_function);
    add("wait", rank.wait);
    add("problem", rank.problem);
    for (const Frame& frame : rank.frames) add("frame", frame.text());
    for (const Helper& helper : rank.helpers) {
      add("helper", helper.title);
      for (const Frame& frame : helper.frames) add("frame", frame.text());
    }
  }
  for (const std::string& line : nccl) add("nccl", line);
  return lines;
}

void NodeStacks::decode(std::string_view line) {
  const std::string_view kind = line.substr(0, line.find(' '));
  const std::string text(line.substr(std::min(kind.size() + 1, line.size())));
  if (kind == "nccl") nccl.push_back(text);
  if (const Words fields = kind == "rank" ? split(text, " ") : Words(); fields.size() >= 4) {
    ranks.push_back({.rank = to_number(fields[0]).value_or(0),
                     .launched = fields[1] == "1",
                     .pid = to_number(fields[2]).value_or(0),
                     .state = fields[3][0]});
  }
  if (ranks.empty()) return;
  RankStack& rank = ranks.back();
  if (kind == "program") rank.program = text;
  if (kind == "kernel") rank.kernel_function = text;
  if (kind == "wait") rank.wait = text;
  if (kind == "problem") rank.problem = text;
  if (kind == "helper") rank.helpers.push_back({.title = text});
  if (kind == "frame")
    (rank.helpers.empty() ? rank.frames : rank.helpers.back().frames).push_back(Frame::parse(text));
}

}  // namespace strain::spank::watch
