#include "spank/watch/tool.h"

#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <cstring>

#include "posix/process.h"

namespace strain::spank::watch {

Tool::Tool(Words command, Words environment) {
  Pipe pipe;
  const std::string name = command.at(0);
  const int writer = pipe.writer.get();
  const Spawned child =
      pipe.reader.is_open()
          ? spawn(std::move(command),
                  {.output = writer, .errors = writer, .environment = std::move(environment)})
          : Spawned{.error = errno};
  if (child.error != 0) {
    output = "cannot run " + quote(name) + ": " + std::strerror(child.error) + "\n";
    return;
  }
  pid_ = child.pid;
  reader_ = std::move(pipe.reader);
}

Tool::~Tool() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  reap();
}

void Tool::abandon() {
  if (pid_ != 0) kill(std::exchange(pid_, 0), SIGTERM);
}

void Tool::reap() {
  int status = 1;
  rusage used{};
  wait4(std::exchange(pid_, 0), &status, 0, &used);
  succeeded_ = status == 0;
  for (const timeval& time : {used.ru_utime, used.ru_stime})
    cpu_time_ += std::chrono::seconds(time.tv_sec) + std::chrono::microseconds(time.tv_usec);
}

void Tool::read_once() {
  std::array<char, 16384> bytes{};
  const ssize_t size = read(reader_.get(), bytes.data(), bytes.size());
  if (size > 0) output.append(bytes.data(), size);
  if (size > 0 || (size < 0 && errno == EINTR)) return;
  reader_ = Descriptor();
  if (pid_ != 0) reap();
}

bool Tool::read_some(std::list<Tool>& tools, Clock::time_point deadline) {
  if (std::ranges::all_of(tools, &Tool::has_ended)) return false;
  std::vector<pollfd> events;
  events.reserve(tools.size());
  for (const Tool& tool : tools) events.push_back({tool.reader_.get(), POLLIN});
  if (poll(events.data(), events.size(), milliseconds_until(deadline)) == 0) return false;
  auto event = events.begin();
  for (Tool& tool : tools) {
    if (event++->revents != 0) tool.read_once();
  }
  return true;
}

}  // namespace strain::spank::watch
