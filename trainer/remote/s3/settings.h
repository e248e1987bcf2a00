#pragma once

#include <string>

namespace strain::remote {

struct Credentials {
  std::string access_key;  // empty for unsigned requests, as to a public bucket
  std::string secret_key;
  std::string session_token;
  std::string origin;  // where the keys came from, for messages
};

struct AwsSettings {
  Credentials credentials;
  std::string region;
  std::string endpoint;          // without a trailing slash; empty for Amazon's own
  std::string addressing_style;  // "path", "virtual", or anything else to choose automatically
  std::string ca_bundle;         // a file of CA certificates, or ""
  int max_attempts = 5;
};

// Reads the settings from the environment and from the AWS CLI's credentials and config files. It contacts no
// server and runs no program.
AwsSettings read_aws_settings();

// Returns whether the name is safe to use in a host name and in a signature.
bool is_region(const std::string& name);

}  // namespace strain::remote
