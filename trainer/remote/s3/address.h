#pragma once

#include <map>
#include <string>

#include "trainer/remote/http.h"
#include "trainer/remote/s3/settings.h"

namespace strain::remote {

using Query = std::map<std::string, std::string>;

// Sets the request's URL for this bucket, key and query, and adds what libcurl needs to sign it. An empty key
// addresses the bucket itself.
void address_request(Request& request, const AwsSettings& settings, const std::string& bucket,
                     const std::string& key, const Query& query);

}  // namespace strain::remote
