// What srun tells every node about a step.
#pragma once

#include <string>

#include "spank/rendezvous.h"

namespace strain::spank {

// Where srun listens for the nodes' reports.
struct ReportAddress {
  int port = 0;            // UDP; 0 if srun does not listen
  std::string token;       // known only to the step, so that nobody else can end it
  std::string task_token;  // given to the tasks, whose variables end up in logs: it can only silence srun
};

struct Handoff {
  OptionValues options;
  Rendezvous rendezvous;
  bool user_binds = false;
  bool keeps_going = false;  // a failed task does not end the step
  ReportAddress reports;
  std::string refusal;  // if there is one, the tasks fail with it
};

// During an upgrade srun and the nodes may run different versions, so decode skips the fields that it does
// not know. The user can forge the text: decode throws Refusal for what it cannot read.
std::string encode(const Handoff& handoff);
Handoff decode(std::string_view text);

}  // namespace strain::spank
