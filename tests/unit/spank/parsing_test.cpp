#include <random>
#include <set>

#include "spank/step/command_line.h"
#include "spank/step/handoff.h"
#include "tests/cluster/probe.h"
#include "tests/support/catch.h"

using namespace strain::spank;
using namespace strain::test;

namespace {

bool is_option_of_srun(const std::string& line) {
  return CommandLine(words("srun " + line)).value("deepspeed").has_value();
}

}  // namespace

TEST_CASE("only srun's own --deepspeed counts, not the program's") {
  for (const char* line :
       {"--deepspeed a", "-N 2 -lK --deepspeed=x a", "-J test --time 5 --deepspeed a",
        "-lp test --deepspeed a", "--part test --deepspeed a", "--container-image ubuntu --deepspeed a",
        "-n1 a : --deepspeed b", "--container-writable --deepspeed a"}) {
    INFO(line);
    CHECK(is_option_of_srun(line));
  }
  for (const char* line : {"python x.py --deepspeed ds.json", "-l ./absent --deepspeed",
                           "--exclusive ./absent --deepspeed", "-K ./absent --deepspeed", "-J --deepspeed a",
                           "-- a --deepspeed", "--container-writable sh --deepspeed", "-N"}) {
    INFO(line);
    CHECK_FALSE(is_option_of_srun(line));
  }
}

TEST_CASE("every option in srun's help is read as srun reads it") {
  const ScratchDir files;
  const std::string conf = files.write("slurm.conf", "ClusterName=test\nSlurmctldHost=localhost\n");
  int options = 0;
  for (const auto& line : split(run_ok({"srun", "--help"}, {{{"SLURM_CONF", conf}}}).out, "\n")) {
    if (line.find("--") != 6) continue;
    const std::string option = line.substr(6, line.find_first_of("=[ ", 6) - 6);
    // srun itself says whether the option needs a value.
    const std::string answer = run({"srun", option}, {{{"SLURM_CONF", conf}}}).err;
    if (answer.find("unrecognized") != std::string::npos) continue;  // removed, but still in the help
    const bool needs_value = answer.find("requires an argument") != std::string::npos;
    INFO(option);
    CHECK(is_option_of_srun(option + (needs_value ? " sh" : " ./absent") + " --deepspeed") == needs_value);
    ++options;
  }
  CHECK(options > 80);
}

TEST_CASE("node lists expand as Slurm's do") {
  CHECK(expand_hosts("n[08-10,7],login,r[1-2]c[1,3]x") ==
        words("n08 n09 n10 n7 login r1c1x r1c3x r2c1x r2c3x"));
  CHECK(expand_hosts("ip[010001002009-010001002010],z") == words("ip010001002009 ip010001002010 z"));
  for (const char* list : {"n[3-1]", "n[1-]", "n[a]", "n[0-99999999999]"})
    CHECK_THROWS_WITH(expand_hosts(list), has("cannot read the range"));
}

TEST_CASE("ports derived from ids differ among jobs and steps that are close in time") {
  const PortRange ephemeral{32768, 60999};
  const auto distinct = [&](uint32_t jobs, uint32_t steps) {
    std::set<int> ports;
    for (uint32_t job = 0; job < jobs; ++job) {
      for (uint32_t step = 0; step < steps; ++step)
        ports.insert(choose_port(67'000'000 + job, step, "", {}, ephemeral));
    }
    return kDefaultPorts.holds(*ports.begin()) && kDefaultPorts.holds(*ports.rbegin()) &&
           ports.size() == size_t{jobs} * steps;
  };
  CHECK(distinct(6000, 1));
  CHECK(distinct(1, 6000));
  CHECK(distinct(100, 20));

  CHECK(choose_port(1, 0, "12001-12003", {}, ephemeral) == 12001);
  CHECK(kDefaultPorts.holds(choose_port(1, 0, "40000-40001", {}, ephemeral)));
  CHECK(choose_port(1, 0, "12001", PortRange{5000, 5000}, ephemeral) == 5000);
  CHECK(choose_port(1, 0, "", {}, {10000, 65000}) < 10000);
}

TEST_CASE("the handoff carries any text, and a damaged one is read or refused") {
  const Handoff sent{.options = {{"deepspeed", "/a=3:b\n\xff"}, {"deepspeed-map", ""}},
                     .rendezvous = {"fd00::1", {"10.0.0.1", "10.1.0.1"}, 20000, {1, 2, 0}},
                     .user_binds = true,
                     .report_port = 40000,
                     .secrets = Secrets::generate()};
  const std::string text = encode(sent);
  CHECK(decode(text).options == sent.options);
  CHECK(decode(text).rendezvous.secret == sent.secrets.rendezvous);
  CHECK(encode(decode("newer=2:ok" + text)) == text);

  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = text.substr(0, round % 2 == 0 ? text.size() : random() % text.size() + 1);
    damaged[random() % damaged.size()] = "=:-09,x"[random() % 7];
    try {
      parse_options(decode(damaged).options);
    } catch (const Refusal&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
}

TEST_CASE("a bad setting is ignored and reported, and the other settings still apply") {
  const Settings settings = parse_settings(
      words("ports=5000-6000 ports=80-90 bind=numa bind=x env=A=1 env=A-B=1 topology=rel bnid=core"));
  CHECK(settings.ports.value().text() == "5000-6000");
  CHECK(settings.binding == Binding::kNuma);
  CHECK(settings.variables == OptionValues{{"A", "1"}});
  REQUIRE(settings.problems.size() == 5);
  CHECK_THAT(settings.problems.back(), has("unknown setting 'bnid'"));
}

TEST_CASE("the man page has every option") {
  const std::string page = contents(source_dir() / "man/spank_strain.8");
  for (const OptionSpec& spec : kOptionSpecs) CHECK_THAT(page, has(std::string(".It Fl -") + spec.name));
}
