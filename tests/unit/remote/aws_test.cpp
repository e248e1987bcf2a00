#include "tests/support/catch.h"
#include "tests/unit/remote/fixtures.h"
#include "trainer/remote/s3/address.h"
#include "trainer/remote/s3/multipart.h"

namespace strain::test {
namespace {

using remote::AwsSettings;
using remote::read_aws_settings;

TEST_CASE("a bucket's name goes into the host name at Amazon if possible, and otherwise into the path") {
  const auto url = [](const AwsSettings& settings, const std::string& bucket) {
    remote::Request request;
    address_request(request, settings, bucket, "a b/c+d", {});
    CHECK(request.headers.empty());
    return request.url;
  };
  CHECK(url({.region = "eu-west-1"}, "lab") == "https://lab.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd");
  CHECK(url({.region = "eu-west-1"}, "lab.org") == "https://s3.eu-west-1.amazonaws.com/lab.org/a%20b/c%2Bd");
  CHECK(url({.region = "cn-north-1", .addressing_style = "path"}, "lab") ==
        "https://s3.cn-north-1.amazonaws.com.cn/lab/a%20b/c%2Bd");
  CHECK(url({.endpoint = "http://store:9000/s3"}, "lab") == "http://store:9000/s3/lab/a%20b/c%2Bd");
  remote::Request request;
  CHECK_THROWS_WITH(address_request(request, {}, "lab", "../other/a.json", {}), has("has . or .. as a name"));
}

TEST_CASE("a multipart upload of any size has at most 10,000 parts") {
  CHECK(remote::part_bytes_for(int64_t{100} << 30) == remote::kPartBytes);
  CHECK(remote::part_bytes_for(1'000'000'000'001) == 100'000'001);
}

TEST_CASE_METHOD(PrivateCache,
                 "AWS's variables override its credentials file, which overrides its config file") {
  set("AWS_ENDPOINT_URL", "");
  CHECK(read_aws_settings().credentials.access_key.empty());
  CHECK(read_aws_settings().region == "us-east-1");
  home.write(
      "credentials",
      "\xEF\xBB\xBF# keys\r\n[default]\r\naws_access_key_id=A\r\naws_secret_access_key = a/+=\r\n\r\n"
      "[lab] ; ours\r\n  AWS_ACCESS_KEY_ID = L\r\n  aws_secret_access_key = l\r\n  aws_session_token = t==");
  home.write(
      "config",
      "[default]\nregion = 'eu-west-1'  # ours\naws_access_key_id = B\nendpoint_url = http://general/\n"
      "[profile  \"lab\"]\ns3 =\n  addressing_style = path\n  region = nested\nservices = "
      "local\nmax_attempts=2\n"
      "[services local]\nec2 =\n  endpoint_url = http://ec2\ns3 =\n  endpoint_url = http://s3\n");
  const auto summary = [] {
    const auto [keys, region, endpoint, style, ca_bundle, attempts] = read_aws_settings();
    return std::vector{keys.access_key, keys.secret_key, keys.session_token,      region,
                       endpoint,        style,           std::to_string(attempts)};
  };
  using Words = std::vector<std::string>;
  CHECK(summary() == Words{"A", "a/+=", "", "eu-west-1", "http://general", "", "5"});
  set("AWS_PROFILE", "lab");
  CHECK(summary() == Words{"L", "l", "t==", "us-east-1", "http://s3", "path", "2"});
  set("AWS_ACCESS_KEY_ID", "V");
  set("AWS_SECRET_ACCESS_KEY", "v\r");
  set("AWS_DEFAULT_REGION", "older");
  set("AWS_ENDPOINT_URL", "http://all");
  CHECK(summary() == Words{"V", "v", "", "older", "http://all", "path", "2"});
  set("AWS_SESSION_TOKEN", "w");
  set("AWS_REGION", "newer");
  set("AWS_ENDPOINT_URL_S3", "http://own");
  CHECK(summary() == Words{"V", "v", "w", "newer", "http://own", "path", "2"});
}

TEST_CASE_METHOD(PrivateCache, "a session token and a profile's name may be long") {
  const std::string name(80, 'n'), token(2000, 't');
  home.write(
      "credentials",
      "[" + name + "]\naws_access_key_id = A\naws_secret_access_key = a\naws_session_token = " + token);
  set("AWS_PROFILE", name);
  CHECK(read_aws_settings().credentials.session_token == token);
}

TEST_CASE_METHOD(PrivateCache, "an error about AWS's settings names the mistake and shows no secret") {
  std::string expected;
  SECTION("a profile") {
    set("AWS_PROFILE", "lab");
    expected = R"(AWS_PROFILE is "lab")";
  }
  SECTION("a line") {
    home.write("credentials", "[default]\naws_access_key_id = A\nhush\n");
    expected = "credentials, line 3";
  }
  SECTION("half a pair") {
    set("AWS_SECRET_ACCESS_KEY", "hush");
    expected = "the access key's id is missing";
  }
  SECTION("a second line") {
    set("AWS_ACCESS_KEY_ID", "A");
    set("AWS_SECRET_ACCESS_KEY", "a");
    set("AWS_SESSION_TOKEN", "hush\r\nX-Other: 1");
    expected = "Copy it again";
  }
  SECTION("a program") {
    home.write("config", "[default]\ncredential_process = vault hush\n");
    expected = "through credential_process, which strain does not support";
  }
  SECTION("an endpoint") {
    if (!remote::can_send()) return;  // it takes libcurl to parse one
    set("AWS_ENDPOINT_URL", GENERATE("http://me:hush@127.0.0.1:0", "127.0.0.1:0"));
    expected = "not a plain URL";
  }
  SECTION("a region") {
    set("AWS_REGION", "a/b");
    expected = "is not an AWS region";
  }
  CHECK_THROWS_WITH(read_aws_settings(), has(expected) && !has("hush"));
}

TEST_CASE_METHOD(PrivateCache, "an s3:// URL must name a bucket") {
  for (const char* url :
       {"s3://", "s3:///model", "s3://id:hush@lab/model", "s3://id:hush/x@lab/model", "s3://../x"}) {
    CHECK_THROWS_WITH(fetch(url), has("it names no bucket") && !has("hush"));
  }
}

}  // namespace
}  // namespace strain::test
