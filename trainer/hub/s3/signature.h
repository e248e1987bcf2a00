// AWS Signature Version 4. libcurl's CURLOPT_AWS_SIGV4 would serve in 7.88, but strain builds with 7.62: the
// option is missing before 7.75, and before 7.86 it signs neither the port nor the headers that S3 wants
// signed.
#pragma once

#include <ctime>
#include <map>
#include <string>

#include "trainer/hub/http.h"
#include "trainer/hub/s3/settings.h"

namespace strain::hub {

using Query = std::map<std::string, std::string>;

// Gives the request the URL of that key and query in the bucket, and the headers that sign it, with all that
// it already has. An empty key is the bucket itself.
void address_and_sign(Request& request, const AwsSettings& settings, const std::string& bucket,
                      const std::string& key, const Query& query, std::time_t now);

}  // namespace strain::hub
