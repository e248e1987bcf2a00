#pragma once

#include <string>

namespace strain::remote {

struct Credentials {
  std::string access_key;  // empty: requests go unsigned, as for a public bucket
  std::string secret_key;
  std::string session_token;
  std::string origin;  // for messages: "the profile \"lab\""
};

struct AwsSettings {
  Credentials credentials;
  std::string region;
  std::string endpoint;          // without a closing slash; empty for Amazon's
  std::string addressing_style;  // "path", "virtual", or anything else for the usual
  std::string ca_bundle;         // a file of certificates, or ""
  int max_attempts = 5;
};

// From the variables and the two files of AWS's command line. Asks no server and runs no program.
AwsSettings read_aws_settings();

// Whether it can stand in a host's name and a signature.
bool is_region(const std::string& name);

}  // namespace strain::remote
