"""Builds the checkout that holds this file: `spack repo add packaging/spack && spack install strain`."""

from pathlib import Path

from spack.package import CMakePackage, conflicts, depends_on, variant, version, when  # type: ignore[import-not-found]


class Strain(CMakePackage):  # type: ignore[misc]
    """Multi-node training under Slurm: a SPANK plugin and a ZeRO trainer."""

    git = Path(__file__).resolve().parents[4].as_uri()

    version("main", branch="main")

    variant("plugin", default=True, description="Build the SPANK plugin and strainctl")
    variant("trainer", default=True, description="Build the trainer")
    variant("cuda", default=False, when="+trainer", description="Build the GPU path")
    conflicts("~plugin~trainer")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.25:", type="build")
    depends_on("pkgconfig", type="build")

    with when("+plugin"):
        depends_on("hwloc@2.1:")
        depends_on("py-py-spy", type="run")
        depends_on("slurm")  # declare the site's own as an external, since the plugin must match it

    with when("+trainer"):
        for library in ("cli11", "nlohmann-json", "xxhash"):
            depends_on(library, type="build")
        for library in ("curl@7.88:", "fmt@9:", "highway", "liburing", "mpi", "openssl", "pcre2@10.35:+jit", "pmix"):
            depends_on(library)
        for library in (
            "icu4c",
            "pugixml",
            "py-torch@2.10:",
            "python",
            "utf8proc",
            "yaml-cpp",
            "zlib-api",
            "zstd@1.4:",
        ):
            depends_on(library)

    with when("+cuda"):
        for library in ("cuda", "nccl", "py-torch+cuda"):
            depends_on(library)

    def cmake_args(self) -> list[str]:
        options = [
            self.define_from_variant("STRAIN_PLUGIN", "plugin"),
            self.define_from_variant("STRAIN_TRAINER", "trainer"),
            self.define("STRAIN_CUDA", self.spec.satisfies("+cuda")),
        ]
        if self.spec.satisfies("+trainer"):
            torch = Path(self.spec["py-torch"].prefix, self.spec["python"].package.platlib, "torch")
            options.append(self.define("LibTorch_ROOT", str(torch)))
        return options
