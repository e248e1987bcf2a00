#include "spank/strainctl/slurm_tools.h"

#include <sys/wait.h>

#include <cerrno>
#include <cstring>

#include "posix/process.h"

namespace strain::spank {

ToolOutput run_tool(Words command) {
  Pipe pipe;
  if (!pipe.reader.is_open()) return {false, std::strerror(errno)};
  const Spawned child = spawn(std::move(command), {.output = pipe.writer.get(), .errors = pipe.writer.get()});
  if (child.error != 0) return {false, std::strerror(child.error)};

  pipe.writer = Descriptor();  // The reader sees the end of the output only once every writer is closed.
  const std::string text = pipe.reader.read_to_end().value_or("");
  int status = 1;
  waitpid(child.pid, &status, 0);
  return {status == 0, text};
}

std::string ask_slurm(const Words& command) {
  const ToolOutput output = run_tool(command);
  if (output.ok) return output.text;
  throw Refusal("`" + join(command, " ") + "` failed with " + quote(join(split(output.text, "\n"), "; ")) +
                "; Slurm's commands must be on PATH and reach the controller");
}

Layout parse_layout(const std::string& text) {
  Layout layout;
  for (const auto& line : split(text, "\n")) {
    // A line has the form "Node 2 (n3), 2 task(s): 0 2".
    const Words head = split(line.substr(0, line.find(':')), " \t(),");
    if (head.size() < 3 || head[0] != "Node") continue;
    layout.push_back({head[2], {}});
    for (const auto& rank : split(line.substr(line.find(':') + 1), " ")) {
      layout.back().ranks.push_back(to_number(rank).value_or(-1));
    }
  }
  return layout;
}

std::string step_name(const Environment& slurm) {
  return slurm.get("SLURM_JOB_ID") + "." + slurm.get("SLURM_STEP_ID");
}

std::string field(const std::string& record, const std::string& name) {
  for (const auto& word : split(record, " \n")) {
    if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
  }
  return "";
}

}  // namespace strain::spank
