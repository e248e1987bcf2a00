whatis("strain: a ZeRO trainer for Slurm")
help("See `man strain`. To choose which LibTorch it uses, set STRAIN_LIBTORCH.")

prepend_path("PATH", [[@bindir@]])
prepend_path("MANPATH", [[@mandir@]])
if myShellName() == "bash" then
  execute({cmd = [[source "@completions@/strain"]], modeA = {"load"}})
end
