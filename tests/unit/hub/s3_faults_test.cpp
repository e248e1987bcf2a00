// What a real server cannot be made to do.
#include <fmt/format.h>

#include <mutex>

#include "tests/support/catch.h"
#include "tests/unit/hub/fixtures.h"
#include "tests/unit/hub/loopback_server.h"
#include "trainer/hub/dataset.h"
#include "trainer/hub/s3/multipart.h"
#include "trainer/hub/upload.h"

namespace strain::test {
namespace {

namespace fs = std::filesystem;

HttpReply refusal(int status, const std::string& code, const std::string& message = "") {
  return {status,
          {{"Retry-After", "0"}},
          fmt::format("<Error><Code>{}</Code><Message>{}</Message></Error>", code, message)};
}

std::string page_of(const std::string& key, const std::string& more = "") {
  return fmt::format(
      "<ListBucketResult><Contents><Key>{}</Key><Size>10</Size><ETag>&quot;e&quot;</ETag></Contents>{}"
      "</ListBucketResult>",
      key, more);
}

// The bucket "lab" holds data/a.json, and takes any upload.
class FaultyStore : public PrivateCache {
 public:
  FaultyStore() {
    set("AWS_ENDPOINT_URL", server_.url());
    set("AWS_ACCESS_KEY_ID", "hush-id");
    set("AWS_SECRET_ACCESS_KEY", "hush-secret");
    set("AWS_SESSION_TOKEN", "hush-token");
  }

  std::string take_log() {
    const std::lock_guard lock(mutex_);
    return std::exchange(log_, "");
  }

  std::string read(const std::string& url = "s3://lab/data/a.json") {
    return contents_of(fetch_data_files(url, "", say).files);
  }

  void upload() {
    home.write("out/config.json", "{}");
    fs::resize_file(home.write("out/model.safetensors", ""), hub::kPartBytes + 1);
    upload_folder(home / "out", {"config.json", "model.safetensors"}, "s3://lab/model", say);
  }

  std::function<void(HttpRequest&, HttpReply&)> spoil;

 private:
  HttpReply answer(HttpRequest request) {
    const std::lock_guard lock(mutex_);
    const std::string& range = request.headers["Range"];
    log_ += fmt::format("{} {} {}\n", request.method, request.path, range);
    HttpReply reply{.headers = {{"ETag", "\"e\""}}};
    if (request.path.starts_with("/lab?")) {
      reply.body = page_of("data/a.json");
    } else if (request.path.ends_with("?uploads=")) {
      reply.body = "<InitiateMultipartUploadResult><UploadId>u/1</UploadId></InitiateMultipartUploadResult>";
    } else if (request.path == "/lab/data/a.json") {
      reply.status = range.empty() ? 200 : 206;
      reply.body = std::string("0123456789").substr(range.empty() ? 0 : std::stoul(range.substr(6)));
    } else if (request.method == "HEAD") {
      reply.status = 404;
    }
    if (spoil) spoil(request, reply);
    return reply;
  }

  std::mutex mutex_;
  std::string log_;
  LoopbackServer server_{[this](const HttpRequest& request) { return answer(request); }};
};

TEST_CASE_METHOD(FaultyStore, "an object outlasts a busy server and a broken connection") {
  int gets = 0;
  std::string headers;
  spoil = [&](HttpRequest& request, HttpReply& reply) {
    if (request.method != "GET") return;
    if (++gets == 1) reply = refusal(503, "SlowDown");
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

TEST_CASE_METHOD(FaultyStore, "a cached object stands in when the server is away, and not when it refuses") {
  read();
  set("HF_HUB_OFFLINE", "1");
  spoil = [](HttpRequest&, HttpReply& reply) { reply = refusal(403, "AccessDenied"); };
  CHECK_THROWS_WITH(read(), has("AccessDenied") && has("Check the keys in the AWS_ variables"));
  spoil = [](HttpRequest&, HttpReply& reply) { reply = refusal(500, "InternalError"); };
  CHECK(read() == "0123456789");
  CHECK_THAT(said, has("s3://lab/data/a.json: using the cached copy"));
  CHECK_THROWS_WITH(read("s3://lab/data/"), has("cannot list it") && has("HTTP 500"));
}

TEST_CASE_METHOD(FaultyStore, "what a server repeats of the keys reaches no message") {
  spoil = [](HttpRequest& request, HttpReply& reply) {
    reply = refusal(403, "InvalidToken", request.headers["X-Amz-Security-Token"] + " for hush-id\nis bad");
  };
  CHECK_THROWS_WITH(read(), has("InvalidToken") && has("*** for ***") && !has("hush") && !has("\n"));
  CHECK_THROWS_WITH(upload(), has("InvalidToken") && !has("hush"));
  CHECK_THAT(said, !has("hush"));
}

TEST_CASE_METHOD(FaultyStore,
                 "a bucket in another region is signed for that region, and no redirect is followed") {
  spoil = [](HttpRequest& request, HttpReply& reply) {
    if (request.headers["Authorization"].find("/eu-north-1/") != std::string::npos) return;
    reply = {301, {{"x-amz-bucket-region", "eu-north-1"}, {"Location", "/elsewhere"}}};
  };
  CHECK(read() == "0123456789");
  CHECK_THAT(take_log(), !has("elsewhere"));
}

TEST_CASE_METHOD(FaultyStore, "a listing cannot lead outside the cache, end early or go round in circles") {
  const auto example = GENERATE(table<std::string, std::string>({
      {page_of("data/../../../../x.json"), "has a name that no file here can have"},
      {page_of("data/a.json", "<IsTruncated>true</IsTruncated>"), "not a whole list"},
      {page_of("data/a.json",
               "<IsTruncated>true</IsTruncated><NextContinuationToken>t</NextContinuationToken>"),
       "not a whole list"},
      {page_of("data/a.json").substr(0, 100), "not a whole list"},
      {"<html></html>", "not a whole list"},
  }));
  spoil = [&](HttpRequest&, HttpReply& reply) { reply.body = std::get<0>(example); };
  CHECK_THROWS_WITH(read("s3://lab/data/"), has(std::get<1>(example)));
  CHECK(fs::is_empty(home.path()));
}

TEST_CASE_METHOD(FaultyStore, "an upload outlasts failures that pass, also one that comes with status 200") {
  std::map<std::string, int> attempts;
  spoil = [&](HttpRequest& request, HttpReply& reply) {
    if (++attempts[request.method + request.path] > 1) return;
    reply = request.method == "POST" ? refusal(200, "InternalError") : refusal(400, "RequestTimeout");
  };
  upload();
  const std::string log = take_log();
  CHECK(
      log.ends_with("POST /lab/model/model.safetensors?uploadId=u%2F1 \nPUT /lab/model/config.json \nPUT "
                    "/lab/model/config.json \n"));
  for (const auto& [request, count] : attempts) CHECK(count == 2);
}

TEST_CASE_METHOD(FaultyStore,
                 "a failed upload is aborted, sends no config.json and leaves the folder whole") {
  const std::string failing =
      GENERATE("PUT /lab/model/model.safetensors?partNumber=2", "POST /lab/model/model.safetensors?uploadId");
  set("AWS_MAX_ATTEMPTS", "2");
  spoil = [&](HttpRequest& request, HttpReply& reply) {
    if ((request.method + ' ' + request.path).starts_with(failing)) reply = refusal(500, "InternalError");
  };
  CHECK_THROWS_WITH(upload(), has("s3://lab/model/model.safetensors: cannot write it") &&
                                  has("The model is whole in " + home / "out"));
  const std::string log = take_log();
  CHECK(log.ends_with("DELETE /lab/model/model.safetensors?uploadId=u%2F1 \n"));
  CHECK_THAT(log, !has("config.json"));
  CHECK(fs::file_size(home / "out/model.safetensors") == hub::kPartBytes + 1);
  CHECK(contents(home / "out/config.json") == "{}");
}

}  // namespace
}  // namespace strain::test
