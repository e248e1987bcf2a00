// Foreign flags are the flags of transformers and TRL for which strain has no setting. A value that cannot
// change the result is accepted with a note, so that existing command lines work. Any other is refused.
#pragma once

#include "trainer/config/options.h"

namespace strain::config {

struct ForeignOption {
  const char* names;     // separated by spaces
  const char* harmless;  // the accepted values, separated by spaces, or "*" for all
  const char* remark;    // why an accepted value has no effect
  // What strain has instead of a refused value. It may say to remove the flag only if the user loses nothing.
  const char* remedy;
  unsigned commands = kWithData;

  bool accepts(const std::string& value) const;

  // Throws if the value is refused. Otherwise adds a note, which flags with the same remark share.
  void check(const Given& given, std::vector<std::string>& notes) const;

  // Returns the message that refuses `what`, which is a flag with or without its value.
  std::string refusal(std::string_view what) const;
};

std::span<const ForeignOption> foreign_options();

}  // namespace strain::config
