#define CATCH_CONFIG_RUNNER
#include <cstdio>
#include <cstdlib>

#include "tests/support/catch.h"
#include "tests/support/files.h"

int main(int argc, char** argv) try {
  // Tests neither fill the user's token cache nor find what another build left there.
  static const strain::test::ScratchDir tokens;
  setenv("STRAIN_DATA_CACHE", tokens.path().c_str(), /*overwrite=*/1);
  return Catch::Session().run(argc, argv);
} catch (const std::exception& failure) {
  std::fprintf(stderr, "%s\n", failure.what());
  return 1;
}
