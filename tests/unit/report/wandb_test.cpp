#include <mutex>
#include <nlohmann/json.hpp>

#include "tests/support/catch.h"
#include "tests/unit/remote/loopback_server.h"
#include "tests/unit/report/reported_run.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// Imitates enough of W&B's server for its client to create, resume and fill a run. It is also the proxy for
// every other host, and forwards nothing.
class WandbRun : public ReportedRun {
 public:
  WandbRun() {
    flags.wandb = true;
    for (const char* name : {"WANDB_MODE", "WANDB_DIR", "WANDB_PROJECT", "WANDB_ENTITY", "WANDB_RUN_ID",
                             "WANDB_NAME", "WANDB_RUN_GROUP", "NO_PROXY"}) {
      set(name, "");
    }
    for (const char* name : {"WANDB_BASE_URL", "http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"})
      set(name, server_.url());
    for (const char* name : {"HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"})
      set(name, scratch / "home");
    set("no_proxy", "127.0.0.1");
    set("WANDB_ERROR_REPORTING", "false");
    set("WANDB_API_KEY", std::string(40, 'a'));
    set("PATH",
        fmt::format("{}:{}", (build_dir() / "bin").string(), fs::path(python_).parent_path().string()));
  }

  // Returns the tag's steps and values, as in "1:99 2:98 ".
  std::string series(const char* tag) {
    const std::lock_guard lock(mutex_);
    CHECK(strays_.empty());
    std::string text;
    for (const json& row : history_) {
      if (row.contains(tag))
        text += fmt::format("{}:{} ", row.at("global_step").get<int>(), row[tag].get<double>());
    }
    return text;
  }

  json runs() {
    const std::lock_guard lock(mutex_);
    return runs_;
  }

 private:
  HttpReply answer(const HttpRequest& request) {
    const std::lock_guard lock(mutex_);
    json body = json::parse(request.body, nullptr, false);
    if (request.path == "/upload") return {};
    if (!request.path.starts_with('/')) strays_ += request.path + '\n';
    if (!request.path.starts_with('/') || !body.is_object()) return {403};
    if (request.path == "/graphql")
      return {.body = json{{"data", query(body["query"], body["variables"])}}.dump()};
    for (const json& line : body["files"]["wandb-history.jsonl"]["content"])
      history_.push_back(json::parse(line.get<std::string>()));
    for (const json& line : body["files"]["wandb-summary.json"]["content"]) summary_ = line;
    return {.body = "{}"};
  }

  json query(const std::string& text, const json& variables) {
    if (text.find("upsertBucket") != std::string::npos) {
      json& run = runs_[variables.at("name").get<std::string>()];
      for (const auto& [key, value] : variables.items()) {
        if (!value.is_null()) run[key] = value;
      }
      const json project{{"id", "p"}, {"name", run["project"]}, {"entity", {{"id", "e"}, {"name", "lab"}}}};
      return {{"upsertBucket", {{"bucket", {{"id", "r"}, {"name", run["name"]}, {"project", project}}}}}};
    }
    if (text.find("createRunFiles") != std::string::npos) {
      json files = json::array();
      for (const json& name : variables.at("files"))
        files.push_back({{"name", name}, {"uploadUrl", server_.url() + "/upload"}});
      return {{"createRunFiles", {{"runID", "r"}, {"uploadHeaders", json::array()}, {"files", files}}}};
    }
    if (text.find("RunResumeStatus") != std::string::npos && runs_.contains(variables.at("name"))) {
      const json tail = history_.empty() ? json::array() : json::array({history_.back().dump()});
      const json run{{"id", "r"},
                     {"name", variables["name"]},
                     {"summaryMetrics", summary_},
                     {"config", "{}"},
                     {"historyLineCount", history_.size()},
                     {"historyTail", tail.dump()},
                     {"eventsTail", "[]"},
                     {"eventsLineCount", 0},
                     {"logLineCount", 0},
                     {"wandbConfig", R"({"t": {}})"}};
      return {{"model", {{"id", "p"}, {"bucket", run}}}};
    }
    return {{"viewer",
             {{"id", "u"},
              {"entity", "lab"},
              {"username", "lab"},
              {"flags", "{}"},
              {"teams", {{"edges", json::array()}}}}}};
  }

  std::string python_ = python();
  std::mutex mutex_;
  json runs_ = json::object();  // by id
  std::vector<json> history_;
  std::string strays_;  // requests for other hosts
  std::string summary_ = "{}";
  LoopbackServer server_{[this](const HttpRequest& request) { return answer(request); }};
};

TEST_CASE_METHOD(WandbRun, "wandb's client sends one run of the named project, with each step once") {
  flags.project = "news";
  flags.run_name = "$(first) \"try\"";
  settings.monitors = {.wandb_group = "small"};
  eval_steps = 3;
  scratch.write("out/runs.jsonl", R"({"inputs": {"seed": 42}, "settings": {"zero_stage": 2}})");
  // The first start is made to finish, because it then waits longer for the client than if it were
  // interrupted.
  total_steps = 4;
  CHECK_THAT(start(0, 4), has("report  wandb: project news") && !has("going on"));
  total_steps = 6;
  CHECK_THAT(start(2, 6), !has("going on"));
  CHECK(series("train/loss") == "1:99 2:98 3:97 4:96 5:95 6:94 ");
  CHECK(series("eval/loss") == "0:200 3:197 6:194 ");
  REQUIRE(runs().size() == 1);
  const json run = runs().at(json::parse(contents(out / "report.json")).at("id").get<std::string>());
  CHECK(run.at("project") == "news");
  CHECK(run.at("displayName") == flags.run_name);
  CHECK(run.at("groupName") == "small");
  CHECK_THAT(run.at("config").get<std::string>(), has("zero_stage"));
}

TEST_CASE_METHOD(WandbRun, "training goes on if wandb cannot start, and the run can be sent later") {
  const std::string path = std::getenv("PATH");
  set("PATH", build_dir() / "bin");
  CHECK_THAT(start(0, 6), has("going on without wandb: ") && has("python3") && has("trained 6 steps") &&
                              has("Send the run later with `strain-wandb " + out.string()));
  set("PATH", scratch.path());
  CHECK_THAT(start(6, 6), has("cannot start strain-wandb"));
  set("PATH", path);
  fs::rename(out, scratch / "moved");
  CHECK_THAT(run({"strain-wandb", out}).err, has("it holds no run"));
  run_ok({"strain-wandb", scratch / "moved"});
  CHECK(series("train/loss") == "1:99 2:98 3:97 4:96 5:95 6:94 ");
  CHECK(runs().front().at("project") == "huggingface");
}

TEST_CASE_METHOD(WandbRun, "offline, a resumed run leaves one folder, which wandb sync sends whole",
                 "[full]") {
  set("WANDB_MODE", "offline");
  total_steps = 4;
  start(0, 4);
  total_steps = 6;
  CHECK_THAT(start(2, 6), !has("going on"));
  CHECK(runs().empty());
  set("WANDB_MODE", "");
  set("WANDB_DIR", out);
  run_ok({"wandb", "sync", "--yes"});
  CHECK(series("train/loss") == "1:99 2:98 3:97 4:96 5:95 6:94 ");
}

}  // namespace
}  // namespace strain::test
