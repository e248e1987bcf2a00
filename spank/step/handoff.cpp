#include "spank/step/handoff.h"

#include <netinet/in.h>

namespace strain::spank {

// Each field is written as NAME=SIZE:VALUE, so a value may contain any bytes.
std::string encode(const Handoff& handoff) {
  OptionValues fields = handoff.options;
  fields.insert({
      {"address", handoff.rendezvous.address},
      {"other-addresses", join(handoff.rendezvous.other_addresses, ",")},
      {"port", std::to_string(handoff.rendezvous.port)},
      {"node-ranks", join(handoff.rendezvous.node_ranks, ",")},
      {"user-binds", handoff.user_binds ? "1" : "0"},
      {"keeps-going", handoff.keeps_going ? "1" : "0"},
      {"srun-kills", handoff.srun_kills ? "1" : "0"},
      {"report-port", std::to_string(handoff.report_port)},
      {"secrets", handoff.secrets.encoded()},
      {"refusal", handoff.refusal},
  });
  std::string text;
  for (const auto& [name, value] : fields) {
    text.append(name).append("=").append(std::to_string(value.size())).append(":").append(value);
  }
  return text;
}

Handoff decode(std::string_view text) {
  constexpr int kMostNodes = 1 << 16, kLongestValue = 1 << 20, kLastPort = 65535;
  const auto checked = [](auto value) {
    if (!value)
      throw Refusal(
          "the node cannot read what srun sent; check that both hosts have the same spank_strain.so");
    return *value;
  };
  OptionValues fields;
  while (!text.empty()) {
    const size_t equals = text.find('='), colon = text.find(':', equals);
    const std::string_view digits =
        colon == std::string_view::npos ? "" : text.substr(equals + 1, colon - equals - 1);
    const size_t size = checked(
        to_number(digits, 0, static_cast<int>(std::min<size_t>(kLongestValue, text.size() - colon - 1))));
    fields[std::string(text.substr(0, equals))] = text.substr(colon + 1, size);
    text.remove_prefix(colon + 1 + size);
  }
  Handoff handoff{
      .rendezvous = {.address = fields["address"],
                     .other_addresses = split(fields["other-addresses"], ","),
                     .port = checked(to_number(fields["port"], 0, kLastPort)),
                     .node_ranks = checked(to_numbers(fields["node-ranks"], kMostNodes))},
      .user_binds = fields["user-binds"] == "1",
      .keeps_going = fields["keeps-going"] == "1",
      .srun_kills = fields["srun-kills"] == "1",
      .report_port = checked(to_number(fields["report-port"], 0, kLastPort)),
      .secrets = checked(Secrets::decode(fields["secrets"])),
      .refusal = fields["refusal"],
  };
  handoff.rendezvous.secret = handoff.secrets.rendezvous;
  // slurmstepd may send reports as root, so it must never be directed to a privileged port.
  if (handoff.report_port < IPPORT_RESERVED) handoff.report_port = 0;
  for (const OptionSpec& spec : kOptionSpecs) {
    if (fields.contains(spec.name)) handoff.options[spec.name] = fields[spec.name];
  }
  return handoff;
}

}  // namespace strain::spank
