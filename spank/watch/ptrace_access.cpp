#include "spank/watch/ptrace_access.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>

#include "spank/base/user_files.h"

namespace strain::spank::watch {
namespace {

// Change the number whenever the module changes, since a file that exists is never rewritten.
constexpr const char* kModuleFolder = "python-1";

constexpr const char* kModule =
    R"py("""Lets py-spy read this process under Yama's ptrace_scope=1; see spank_strain(8)."""

import os
import sys


def _allow_sampling():
    try:
        import ctypes

        pr_set_ptracer, any_process = 0x59616D61, ctypes.c_ulong(-1)
        prctl = ctypes.CDLL(None).prctl
        prctl(pr_set_ptracer, any_process, 0, 0, 0)
        os.register_at_fork(after_in_child=lambda: prctl(pr_set_ptracer, any_process, 0, 0, 0))
    except (ImportError, OSError, AttributeError):
        pass  # The program must still run. `strainctl stacks` says when it cannot read a process.


def _run_hidden_sitecustomize():
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


_allow_sampling()
_run_hidden_sitecustomize()
)py";

}  // namespace

void allow_sampling(Environment& environment) {
  if (read_file("/proc/sys/kernel/yama/ptrace_scope") != "1\n") return;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

  const std::filesystem::path folder = state_folder(environment) / kModuleFolder,
                              module = folder / "sitecustomize.py";
  if (!folder.is_absolute() || folder.string().find(':') != std::string::npos) return;
  if (access(module.c_str(), R_OK) != 0) create_if_absent(module, kModule);
  const std::string path = environment.get("PYTHONPATH");
  if (access(module.c_str(), R_OK) == 0 && std::ranges::count(split(path, ":"), folder.string()) == 0)
    environment.set("PYTHONPATH", path.empty() ? folder.string() : folder.string() + ":" + path);
}

}  // namespace strain::spank::watch
