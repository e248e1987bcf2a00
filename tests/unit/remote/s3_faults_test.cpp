// Tests faults of S3 that a real server cannot be made to show.
#include <fmt/format.h>

#include "tests/support/catch.h"
#include "tests/unit/remote/memory_store.h"
#include "trainer/remote/dataset.h"
#include "trainer/remote/s3/address.h"
#include "trainer/remote/s3/upload.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

std::string page_of(const std::string& key, const std::string& more = "") {
  return fmt::format(
      "<ListBucketResult><Contents><Key>{}</Key><Size>10</Size><ETag>&quot;e&quot;</ETag></Contents>{}"
      "</ListBucketResult>",
      key, more);
}

struct FaultyStore : MemoryStore {
  FaultyStore() { objects["data/a.json"] = {"0123456789"}; }

  std::string read(const std::string& url = "s3://lab/data/a.json") {
    return contents_of(fetch_data_files(url, "", notify).files);
  }
};

TEST_CASE_METHOD(FaultyStore, "the download of an object survives a busy server and a broken connection") {
  int gets = 0;
  std::string headers;
  edit_reply = [&](HttpRequest& request, HttpReply& reply) {
    if (request.method != "GET") return;
    if (++gets == 1) reply = s3_refusal(503, "SlowDown");
    if (gets == 2) reply.sent_bytes = 4;
    headers = request.headers["X-Amz-Security-Token"] + request.headers["Authorization"];
  };
  CHECK(read() == "0123456789");
  CHECK(take_log() ==
        "HEAD /lab/data/a.json \nGET /lab/data/a.json \nGET /lab/data/a.json \nGET /lab/data/a.json "
        "bytes=4-\n");
  CHECK_THAT(headers, has("hush-token") && has("if-match;range;") && has("x-amz-security-token,") &&
                          !has("hush-secret"));
}

TEST_CASE_METHOD(FaultyStore,
                 "a cached object is used when the server is unavailable, but not when it denies access") {
  read();
  set("HF_HUB_OFFLINE", "1");
  edit_reply = [](HttpRequest&, HttpReply& reply) { reply = s3_refusal(403, "AccessDenied"); };
  CHECK_THROWS_WITH(read(), has("AccessDenied") && has("Check the keys in the AWS_ variables"));
  edit_reply = [](HttpRequest&, HttpReply& reply) { reply = s3_refusal(500, "InternalError"); };
  CHECK(read() == "0123456789");
  CHECK_THAT(said, has("s3://lab/data/a.json: using the cached copy"));
  CHECK_THROWS_WITH(read("s3://lab/data/"), has("cannot list it") && has("HTTP 500"));
}

TEST_CASE_METHOD(FaultyStore, "keys that a server echoes never appear in a message") {
  edit_reply = [](HttpRequest& request, HttpReply& reply) {
    reply = s3_refusal(403, "InvalidToken", request.headers["X-Amz-Security-Token"] + " for hush-id\nis bad");
  };
  CHECK_THROWS_WITH(read(), has("InvalidToken") && has("*** for ***") && !has("hush") && !has("\n"));
  CHECK_THROWS_WITH(claim_destination({"s3://lab/model"}, notify), has("InvalidToken") && !has("hush"));
  CHECK_THAT(said, !has("hush"));
}

TEST_CASE_METHOD(FaultyStore,
                 "a bucket in another region is signed for that region, and no redirect is followed") {
  edit_reply = [](HttpRequest& request, HttpReply& reply) {
    if (request.headers["Authorization"].find("/eu-north-1/") != std::string::npos) return;
    reply = {301, {{"x-amz-bucket-region", "eu-north-1"}, {"Location", "/elsewhere"}}};
  };
  CHECK(read() == "0123456789");
  CHECK_THAT(take_log(), !has("elsewhere"));
}

TEST_CASE_METHOD(FaultyStore, "a listing cannot lead outside the cache, end early or loop forever") {
  const auto example = GENERATE(table<std::string, std::string>({
      {page_of("data/../../../../x.json"), "has a name that is not a safe relative path"},
      {page_of("data/a.json", "<IsTruncated>true</IsTruncated>"), "not a complete list"},
      {page_of("data/a.json",
               "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"),
       "not a complete list"},
      {page_of("data/a.json").substr(0, 100), "not a complete list"},
      {"<html></html>", "not a complete list"},
  }));
  edit_reply = [&](HttpRequest&, HttpReply& reply) { reply.body = std::get<0>(example); };
  CHECK_THROWS_WITH(read("s3://lab/data/"), has(std::get<1>(example)));
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE_METHOD(FaultyStore,
                 "a recorded commit gives the cached objects, or the current ones if they are not cached") {
  const std::string recorded = fetch_data_files("s3://lab/data", "", notify).commit;
  objects["data/a.json"] = {"new"};
  CHECK(contents_of(fetch_data_files("s3://lab/data", recorded, notify).files) == "0123456789");
  fs::remove_all(home / "assets");
  const DataFiles present = fetch_data_files("s3://lab/data", recorded, notify);
  CHECK(contents_of(present.files) == "new");
  CHECK(present.commit == fetch_data_files("s3://lab/data", "", notify).commit);
  CHECK(present.commit != recorded);
  CHECK_THAT(said, has("its objects have changed"));
}

// The expected values are the examples of "Authenticating Requests: Using the Authorization Header" in S3's
// API reference.
TEST_CASE_METHOD(FaultyStore, "requests are signed as in Amazon's examples") {
  const remote::AwsSettings settings{
      .credentials = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
      .region = "us-east-1",
      .endpoint = "https://s3.amazonaws.com",
      .addressing_style = "virtual"};
  intercept = [](HttpRequest& request) { return HttpReply{.body = request.headers["Authorization"]}; };
  const auto authorization = [&](remote::Request request, const std::string& key,
                                 const remote::Query& query) {
    const std::string host = "examplebucket.s3.amazonaws.com";
    address_request(request, settings, "examplebucket", key, query);
    request.url = remote::read_aws_settings().endpoint + request.url.substr(("https://" + host).size());
    request.headers.insert({{"Host", host}, {"X-Amz-Date", "20130524T000000Z"}});
    return remote::HttpClient().send(request).body;
  };
  CHECK_THAT(authorization({.headers = {{"Range", "bytes=0-9"}}}, "test.txt", {}),
             has("AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,") &&
                 has("SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,") &&
                 has("Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"));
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

}  // namespace
}  // namespace strain::test
