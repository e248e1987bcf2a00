#include "trainer/remote/s3/settings.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "posix/environment.h"
#include "runtime/error.h"
#include "trainer/io/file.h"
#include "trainer/io/input_file.h"
#include "trainer/io/unicode.h"
#include "trainer/remote/environment.h"
#include "trainer/remote/url.h"

namespace strain::remote {
namespace {

// A key that is indented under another, such as under "s3 =", is stored as "s3.KEY".
using Section = std::map<std::string, std::string>;
using Sections = std::map<std::string, Section>;

// Removes a trailing comment and surrounding quotes, which people often write as they would in a shell.
std::string bare_value(std::string_view text) {
  for (const char* comment : {" #", " ;", "\t#", "\t;"}) text = text.substr(0, text.find(comment));
  std::string value(trimmed(text));
  const bool is_quoted =
      value.size() > 1 && value.front() == value.back() && (value.front() == '"' || value.front() == '\'');
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

// Normalizes a heading: [ profile  "lab" ] gives "profile lab".
std::string section_name(std::string heading) {
  std::erase_if(heading, [](char byte) { return byte == '"' || byte == '\''; });
  std::istringstream words(heading);
  std::string name;
  for (std::string word; words >> word;) name += name.empty() ? word : ' ' + word;
  return name;
}

// inih cannot read these files: it cuts lines at 199 bytes, which is too short for a session token, and
// section names at 49. Errors never quote a line, since it may hold a secret.
Sections read_sections(const std::filesystem::path& file) {
  Sections sections;
  if (!is_present(file)) return sections;
  std::string text = read_text(file, "the AWS settings");
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::istringstream lines(text);
  Section* section = nullptr;
  std::string parent;
  size_t parent_indent = 0;
  int number = 0;
  for (std::string raw; std::getline(lines, raw);) {
    ++number;
    const std::string line(trimmed(raw));
    if (line.empty() || line.starts_with('#') || line.starts_with(';')) continue;
    if (const size_t end = line.find(']'); line.starts_with('[') && end != std::string::npos) {
      section = &sections[section_name(line.substr(1, end - 1))];
      parent.clear();
      continue;
    }
    const size_t equals = line.find_first_of("=:");
    if (section == nullptr || equals == std::string::npos) {
      throw Error("{}, line {}: this is neither a [section] nor a key = value within one. Correct the file.",
                  file.string(), number);
    }
    const std::string key = ascii_lower_case(trimmed(line.substr(0, equals)));
    const std::string value = bare_value(line.substr(equals + 1));
    const size_t indent = raw.find_first_not_of(" \t");
    if (indent <= parent_indent) parent.clear();
    (*section)[parent + key] = value;
    if (parent.empty() && value.empty()) {
      parent = key + '.';
      parent_indent = indent;
    }
  }
  return sections;
}

struct Profile {
  std::string name;
  Section keys;

  // Returns the first of the variables that is set, or else the profile's value for `key`.
  std::string setting(std::initializer_list<const char*> variables, const char* key) const {
    std::string value = environment_variable(variables);
    if (value.empty() && keys.contains(key)) value = keys.at(key);
    return value;
  }
};

Profile read_profile() {
  const auto file_of = [](const char* name, const char* otherwise) {
    const std::string chosen = environment_variable(name);
    return expand_path(chosen.empty() ? otherwise : chosen);
  };
  const std::filesystem::path credentials_file = file_of("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials");
  const std::filesystem::path config_file = file_of("AWS_CONFIG_FILE", "~/.aws/config");
  Sections credentials = read_sections(credentials_file);
  Sections config = read_sections(config_file);
  std::string name = environment_variable({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"});
  if (name.empty()) name = "default";
  if (name != "default" && !credentials.contains(name) && !config.contains("profile " + name)) {
    throw Error("AWS_PROFILE is {}, and neither {} nor {} has that profile. Check its spelling.",
                in_quotes(name), credentials_file.string(), config_file.string());
  }
  Profile profile{name, credentials[name]};
  profile.keys.merge(config["profile " + name]);
  if (name == "default") profile.keys.merge(config[name]);
  if (const std::string url = config["services " + profile.setting({}, "services")]["s3.endpoint_url"];
      !url.empty()) {
    profile.keys["endpoint_url"] = url;
  }
  return profile;
}

// Throws if the profile gets its keys from another server or program. Continuing unsigned, or as the
// profile's own user instead of its role, would only fail later with a less clear message.
void refuse_indirect_keys(const Profile& profile, bool has_keys) {
  std::string way =
      profile.setting({"AWS_WEB_IDENTITY_TOKEN_FILE"}, "").empty() ? "" : "AWS_WEB_IDENTITY_TOKEN_FILE";
  for (const std::string key :
       {"credential_process", "sso_session", "sso_start_url", "login_session", "role_arn"}) {
    if (profile.keys.contains(key) && (!has_keys || key == "role_arn")) way = key;
  }
  if (way.empty()) return;
  throw Error(
      "the AWS profile {} gets its keys through {}, which strain does not support. Run `eval \"$(aws "
      "configure "
      "export-credentials --format env)\"` first.",
      in_quotes(profile.name), way);
}

Credentials read_credentials(const Profile& profile) {
  Credentials keys{environment_variable("AWS_ACCESS_KEY_ID"), environment_variable("AWS_SECRET_ACCESS_KEY"),
                   environment_variable({"AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN"}), "the AWS_ variables"};
  if (keys.access_key.empty() && keys.secret_key.empty()) {
    keys = {profile.setting({}, "aws_access_key_id"), profile.setting({}, "aws_secret_access_key"),
            profile.setting({}, "aws_session_token"), "the AWS profile " + in_quotes(profile.name)};
    refuse_indirect_keys(profile, !keys.access_key.empty());
  }
  if (keys.access_key.empty() != keys.secret_key.empty()) {
    throw Error("{}: the {} is missing. Set both the access key's id and the secret access key.", keys.origin,
                keys.access_key.empty() ? "access key's id" : "secret access key");
  }
  for (std::string* key : {&keys.access_key, &keys.secret_key, &keys.session_token}) {
    key->erase(key->find_last_not_of(" \r\n") + 1);
    if (std::ranges::any_of(*key, [](char byte) { return byte < ' ' || byte > '~'; })) {
      throw Error("{}: a key or token has an invalid character. Copy it again.", keys.origin);
    }
  }
  return keys;
}

}  // namespace

bool is_region(const std::string& name) { return !name.empty() && url_escaped(name) == name; }

AwsSettings read_aws_settings() {
  const Profile profile = read_profile();
  AwsSettings settings{
      .credentials = read_credentials(profile),
      .region = profile.setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"),
      .endpoint = profile.setting({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "endpoint_url"),
      .addressing_style = profile.setting({}, "s3.addressing_style"),
      .ca_bundle = expand_path(profile.setting({"AWS_CA_BUNDLE"}, "ca_bundle"))};
  if (settings.region.empty()) settings.region = "us-east-1";
  if (!is_region(settings.region)) {
    throw Error("{} is not an AWS region. Set AWS_REGION to one such as us-east-1.",
                in_quotes(settings.region));
  }
  // The endpoint plugin for version 1 of the AWS CLI keeps the URL here.
  if (settings.endpoint.empty()) settings.endpoint = profile.setting({}, "s3.endpoint_url");
  settings.endpoint.erase(settings.endpoint.find_last_not_of('/') + 1);
  if (!settings.endpoint.empty() && (origin_of(settings.endpoint).empty() ||
                                     settings.endpoint.find_first_of("@?# ") != std::string::npos)) {
    throw Error(
        "the S3 endpoint is not a plain URL. Set AWS_ENDPOINT_URL to one such as https://s3.example.org.");
  }
  if (const std::string text = profile.setting({"AWS_MAX_ATTEMPTS"}, "max_attempts"); !text.empty()) {
    settings.max_attempts = static_cast<int>(std::min<int64_t>(whole_number(text).value_or(0), 100));
    if (settings.max_attempts == 0) {
      throw Error("AWS_MAX_ATTEMPTS or max_attempts is {}. Set it to a whole number from 1.",
                  in_quotes(text));
    }
  }
  return settings;
}

}  // namespace strain::remote
