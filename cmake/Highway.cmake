# Defines PkgConfig::Highway, and turns off the instruction sets that we do not compile vector code for.
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy)

# Each instruction set costs one more compilation, so an x86 processor without AVX2 gets the portable code.
set(_unused HWY_SSSE3 HWY_SSE4)
# The kernels keep tiles in arrays of vectors, which SVE forbids. Every Arm processor gets NEON, whose vectors are as
# wide as SVE's on Grace.
list(APPEND _unused HWY_SVE HWY_SVE2 HWY_SVE_256 HWY_SVE2_128)
list(JOIN _unused | _unused)
target_compile_definitions(PkgConfig::Highway INTERFACE "HWY_DISABLED_TARGETS=(${_unused})")
