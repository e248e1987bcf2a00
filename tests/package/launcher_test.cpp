// Tests how the installed trainer finds its libraries.
#include <elf.h>

#include "tests/cluster/probe.h"
#include "tests/package/installed.h"
#include "tests/support/catch.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

// Returns an `env` command that clears the environment, so that only the given variables can lead to a torch.
Command clean(const Command& variables) { return words("env -i PATH=/usr/bin:/bin") + variables; }

void check_refusal(const Outcome& outcome, const std::string& cause) {
  CHECK(outcome.status == 1);
  CHECK(occurrences(outcome.err, "\n") == 1);
  CHECK_THAT(outcome.err, has("needs LibTorch 2.") && has(cause) && has("pip install 'torch==2."));
}

TEST_CASE("the installed trainer finds a torch that has moved, or says how to supply one") {
  const Prefix prefix("trainer");
  const ScratchDir home;
  const std::string environment = home / "my env", packages = environment + "/lib/python3.99/site-packages";
  fs::create_symlink(prefix / "bin/strain", home / "link");
  const std::string moved = move_torch_to(environment) + R"( && exec "$@")";
  const auto version = [&](const Command& variables) {
    return run(words("unshare --map-root-user --mount sh -c") + Command{moved, "sh"} + clean(variables) +
               Command{home / "link", "--version"});
  };
  for (const std::string& variable :
       {"PATH=/usr/bin:" + environment + "/bin", "PYTHONPATH=" + packages, "STRAIN_LIBTORCH=" + environment,
        "STRAIN_LIBTORCH=" + packages + "/torch", "LD_LIBRARY_PATH=" + packages + "/torch/lib"}) {
    const Outcome outcome = version({variable});
    INFO(variable << "\n" << outcome.err);
    CHECK(outcome.out.starts_with("strain "));
  }
  check_refusal(version({}), "none was found");

  home.write("old/lib/python3.8/site-packages/torch/lib/libtorch_cpu.so", "");
  home.write("old/lib/python3.8/site-packages/torch/include/torch/headeronly/version.h",
             "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 1\n");
  const std::string old_first = "PATH=" + home / "old/bin:/usr/bin";
  check_refusal(version({old_first}), "site-packages/torch is 2.1.");
  CHECK(version({old_first + ":" + environment + "/bin"}).status == 0);
}

TEST_CASE("an unusable STRAIN_LIBTORCH is refused, even if a usable LibTorch is elsewhere") {
  const Prefix prefix("trainer");
  const ScratchDir torch;
  const Command version{prefix / "bin/strain", "--version"};
  CHECK(run(clean({}) + version).status == 0);

  const Command chosen = clean({"STRAIN_LIBTORCH=" + torch.path().string()}) + version;
  check_refusal(run(chosen), "holds none");
  fs::create_directory(torch / "lib");
  fs::create_symlink(torch_folder() / "lib/libtorch_cpu.so", torch / "lib/libtorch_cpu.so");
  check_refusal(run(chosen), "is an older release");
  fs::create_symlink(torch_folder() / "include", torch / "include");
  check_refusal(run(chosen), "lacks libc10.so");
}

// Returns the first bytes of a program or library, with the ELF header's machine field changed to POWER.
std::string for_another_processor(const fs::path& file) {
  std::string head = run_ok({"head", "--bytes=4096", file}).out;
  head.at(offsetof(Elf64_Ehdr, e_machine)) = EM_PPC64;
  return head;
}

TEST_CASE("the error says so when torch or the trainer was built for another processor") {
  const Prefix prefix("trainer");
  const ScratchDir other;
  const Command version{prefix / "bin/strain", "--version"};
  other.write("lib/libtorch_cpu.so", for_another_processor(torch_folder() / "lib/libtorch_cpu.so"));
  fs::create_symlink(torch_folder() / "include", other / "include");
  check_refusal(run(clean({"STRAIN_LIBTORCH=" + other.path().string()}) + version), "is not for ");

  prefix.write("libexec/strain", for_another_processor(prefix / "libexec/strain"));
  fs::permissions(other.write("bin/uname", "#!/bin/sh\necho riscv64\n"), fs::perms::owner_all);
  const Outcome refused = run(clean({"PATH=" + other / "bin"}) + version);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, has("this strain was built for ") && has("this host is riscv64"));
}

TEST_CASE("a loaded module replaces none of the installed trainer's libraries") {
  const Prefix prefix("trainer");
  const ScratchDir modules;
  for (const char* library : {"mpi/libmpi.so.40", "mpi/libpmix.so.2", "conda/libstdc++.so.6",
                              "conda/libz.so.1", "cuda/libcudart.so.13", "cuda/libnccl.so.2",
                              "torch/libtorch_cpu.so", "torch/libgomp.so.1", "driver/libcuda.so.1"}) {
    modules.write(library, "not a library");
  }
  std::string path = "LD_LIBRARY_PATH=";
  for (const char* name : {"mpi:", "conda:", "cuda:", "torch:", "driver"}) path += modules / name;
  const Command loaded = clean({path, "OPAL_PREFIX=" + modules / "mpi", "path=mine"});

  CHECK(run(loaded + Command{build_dir() / "bin/strain", "--version"}).status != 0);
  CHECK(run(loaded + Command{prefix / "bin/strain", "--version"}).status == 0);

  // Replace the trainer with `env`, to see the environment that it would get.
  fs::copy_file("/usr/bin/env", prefix / "libexec/strain", fs::copy_options::overwrite_existing);
  const std::string given = run_ok(loaded + Command{prefix / "bin/strain", "WORDS=a  b"}).out;
  INFO(given);
  CHECK_THAT(given, has("path=mine\n") && has("WORDS=a  b\n") && !has("OPAL_PREFIX"));
  CHECK(given.find(modules / "driver") < std::min(given.find(":/lib"), given.find(":/usr/lib")));
  CHECK_THAT(given, has(modules / "conda"));
}

}  // namespace
}  // namespace strain::test
