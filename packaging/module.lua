whatis("strain: a ZeRO trainer for Slurm")
help("See `man strain`. To use another LibTorch than the one that it finds, set STRAIN_LIBTORCH.")

prepend_path("PATH", [[@bindir@]])
prepend_path("MANPATH", [[@mandir@]])
if myShellName() == "bash" then
  execute({cmd = [[source "@completions@/strain"]], modeA = {"load"}})
end
