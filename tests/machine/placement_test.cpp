// Tests which GPU and cores a rank gets on a node where Slurm's cgroup plugins really run.
#include "tests/machine/guest.h"
#include "tests/machine/tasks.h"

namespace strain::test {
namespace {

std::vector<Task> run_ranks(const std::string& request, const std::string& launch_method) {
  std::vector<Task> tasks = parse_tasks(shell("srun " + request + " " + launch_method + " gpu_probe").out);
  REQUIRE(std::ssize(tasks) == std::stoi(request.substr(2)));  // every request starts with -n
  return tasks;
}

// `others` are the tasks of other jobs on the node.
void check_request(const std::string& request, const std::vector<Task>& others = {}) {
  for (const std::string& launch_method : {kByPlugin, kByExec}) {
    CAPTURE(request, launch_method);
    std::vector<Task> tasks = run_ranks(request, launch_method);
    tasks.insert(tasks.end(), others.begin(), others.end());
    check_placement(tasks);
  }
}

void check_refused(const std::string& request) {
  for (const std::string& launch_method : {kByPlugin, kByExec}) {
    const Outcome outcome = run(words("srun " + request) + words(launch_method) + Command{"echo", "ran"});
    CAPTURE(request, launch_method, outcome.err);
    CHECK(outcome.status != 0);
    CHECK(outcome.out.empty());
    CHECK_THAT(outcome.err, has("ranks cannot share a GPU"));
  }
}

// Returns the lines of requests.txt that this Slurm accepts and whose number of tasks is one of the digits in
// `task_counts`.
std::vector<std::string> requests_of(const std::string& task_counts) {
  // The guest's PATH leads to the scripts' folder, wherever this program was built.
  const std::string file = "\"$(dirname \"$(command -v record.sh)\")/requests.txt\"";
  std::vector<std::string> requests =
      spank::split(shell("grep '^-n[" + task_counts + "]' " + file).out, "\n");
  if (run(words("srun --gres-flags=allow-task-sharing --version")).status != 0) {
    std::erase_if(requests,
                  [](const std::string& request) { return request.ends_with("allow-task-sharing"); });
  }
  return requests;
}

// A step of one rank that stays on the node for the life of the object.
class Neighbour {
 public:
  // `srun` is the command that starts the step.
  explicit Neighbour(const std::string& srun = "srun") {
    const std::string file = folder_ / "task";
    shell(srun + " --job-name=neighbour -n1 -c4 --gpus=1 --deepspeed gpu_probe stay >" + file +
          " 2>/dev/null & while [ ! -s " + file + " ] && kill -0 $!; do sleep 1; done");
    tasks_ = parse_tasks(contents(file));
    REQUIRE(tasks_.size() == 1);
  }
  ~Neighbour() { run({"scancel", "--name=neighbour"}); }
  Neighbour(const Neighbour&) = delete;
  Neighbour& operator=(const Neighbour&) = delete;

  const std::vector<Task>& tasks() const { return tasks_; }

 private:
  ScratchDir folder_;
  std::vector<Task> tasks_;
};

}  // namespace

TEST_CASE("each rank is told the GPU that it can open, and has its own cores next to it") {
  check_request("-n4 -c4 --gpus-per-task=1");
  check_request("-n4 -c4 --gpus-per-node=4 --gpu-bind=closest");
}

TEST_CASE("two jobs on a node have different GPUs and cores") {
  const Neighbour neighbour;
  check_request("-n3 -c4 --gpus-per-node=3", neighbour.tasks());
  check_request("-n3 -c4 --gpus-per-task=1", neighbour.tasks());
}

TEST_CASE("every way to ask for GPUs gives each rank its own", "[full]") {
  const bool is_22_05 = shell("srun --version").out.find(" 22.05.") != std::string::npos;
  for (const std::string& request : requests_of("24")) {
    // That release binds two of these tasks to one GPU, since it assigns them to the sockets round-robin.
    if (is_22_05 && (request.ends_with("--ntasks-per-gpu=1") || request.ends_with("single:1"))) {
      check_refused(request);
    } else {
      check_request(request);
    }
  }
}

TEST_CASE("no way to ask for GPUs gives a rank another job's", "[full]") {
  const Neighbour neighbour;
  for (const std::string& request : requests_of("3")) check_request(request, neighbour.tasks());
}

TEST_CASE("a step that has only some of its job's GPUs gets the cores next to those", "[full]") {
  const Neighbour neighbour("salloc --quiet --job-name=neighbour -n4 -c4 --gpus=4 srun --exact --mem=100");
  const std::string job = words(shell("squeue --noheader --name=neighbour --states=R --format=%i").out).at(0);
  check_request("-n3 -c4 --gpus-per-task=1 --exact --mem=300 --jobid=" + job, neighbour.tasks());
}

TEST_CASE("a binding that gives two ranks one GPU is refused, and the node stays in service", "[full]") {
  check_refused("-n2 --gpus-per-node=4 --gpu-bind=map_gpu:2,2");
  CHECK(shell("sinfo --noheader --states=drain,down,fail --format=%N").out.find("gpunode") ==
        std::string::npos);
}

TEST_CASE("ranks find their GPUs however the site has set Slurm up", "[full]") {
  const auto [settings, vendor] =
      GENERATE(table<std::string, std::string>({{"", "amd"},
                                                {"GPU_ORDER=file", "nvidia"},
                                                {"TASK_PLUGIN=task/cgroup", "nvidia"},
                                                {"CONSTRAIN_DEVICES=no", "nvidia"}}));
  CAPTURE(settings, vendor);
  const OtherSite site(settings, vendor);
  const Neighbour neighbour;
  check_request("-n3 -c4 --gpus-per-node=3", neighbour.tasks());
  check_request("-n3 -c4 --gpus-per-task=1", neighbour.tasks());
}

}  // namespace strain::test
