#include "tests/support/catch.h"
#include "tests/unit/hub/fixtures.h"
#include "trainer/hub/s3/multipart.h"
#include "trainer/hub/s3/signature.h"

namespace strain::test {
namespace {

using hub::AwsSettings;
using hub::read_aws_settings;

// The examples of "Authenticating Requests: Using the Authorization Header" in S3's API reference.
TEST_CASE("requests are signed as in Amazon's examples") {
  const AwsSettings settings{
      .credentials = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
      .region = "us-east-1",
      .endpoint = "https://s3.amazonaws.com",
      .addressing_style = "virtual"};
  const auto authorization = [&](hub::Request request, const std::string& key, const hub::Query& query) {
    address_and_sign(request, settings, "examplebucket", key, query, 1369353600);
    return request.headers.at("Authorization");
  };
  CHECK(authorization({.headers = {{"Range", "bytes=0-9"}}}, "test.txt", {}) ==
        "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
        "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  CHECK_THAT(authorization({.method = "PUT",
                            .headers = {{"Date", "Fri, 24 May 2013 00:00:00 GMT"},
                                        {"x-amz-storage-class", "REDUCED_REDUNDANCY"}},
                            .body = "Welcome to Amazon S3."},
                           "test$file.text", {}),
             has("=98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"));
  CHECK_THAT(authorization({}, "", {{"lifecycle", ""}}),
             has("=fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  CHECK_THAT(authorization({}, "", {{"prefix", "J"}, {"max-keys", "2"}}),
             has("=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST_CASE("a bucket is a host's name at Amazon where it can be, and elsewhere part of the path") {
  const auto url = [](const AwsSettings& settings, const std::string& bucket) {
    hub::Request request;
    address_and_sign(request, settings, bucket, "a b/c+d", {}, 0);
    CHECK(request.headers.empty());
    return request.url;
  };
  CHECK(url({.region = "eu-west-1"}, "lab") == "https://lab.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd");
  CHECK(url({.region = "eu-west-1"}, "lab.org") == "https://s3.eu-west-1.amazonaws.com/lab.org/a%20b/c%2Bd");
  CHECK(url({.region = "cn-north-1", .addressing_style = "path"}, "lab") ==
        "https://s3.cn-north-1.amazonaws.com.cn/lab/a%20b/c%2Bd");
  CHECK(url({.endpoint = "http://store:9000/s3"}, "lab") == "http://store:9000/s3/lab/a%20b/c%2Bd");
}

TEST_CASE("a file of any size fits in 10,000 parts") {
  CHECK(hub::part_bytes_for(int64_t{100} << 30) == hub::kPartBytes);
  CHECK(hub::part_bytes_for(1'000'000'000'001) == 100'000'001);
}

TEST_CASE_METHOD(PrivateCache, "AWS's variables win over its credentials file, and that over its config") {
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
    const auto [keys, region, endpoint, style, authorities, attempts] = read_aws_settings();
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

TEST_CASE_METHOD(PrivateCache, "a mistake in AWS's settings is named, and no secret is") {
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
    expected = "through credential_process, which strain does not do";
  }
  SECTION("an endpoint") {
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
