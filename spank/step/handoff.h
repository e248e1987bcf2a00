// The description of a step that srun sends to every node.
#pragma once

#include <string>

#include "spank/step/rendezvous.h"
#include "spank/step/secrets.h"

namespace strain::spank {

struct Handoff {
  OptionValues options;
  Rendezvous rendezvous;
  bool user_binds = false;
  bool keeps_going = false;  // a failed task does not end the step
  bool srun_kills = false;   // the user gave -K
  int report_port = 0;       // the port of srun's StepMonitor; 0 if there is none
  Secrets secrets;
  std::string refusal;  // if not empty, the tasks fail with this message
};

// During an upgrade srun and the nodes may run different versions, so decode skips the fields that it does
// not know. The user can forge the text: decode throws Refusal for what it cannot read.
std::string encode(const Handoff& handoff);
Handoff decode(std::string_view text);

}  // namespace strain::spank
