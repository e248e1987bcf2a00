#pragma once

#include <map>
#include <string>

#include "trainer/remote/http.h"
#include "trainer/remote/s3/settings.h"

namespace strain::remote {

using Query = std::map<std::string, std::string>;

// Gives the request the URL of that key and query in the bucket, and what libcurl needs to sign it. An empty
// key is the bucket itself.
void address_request(Request& request, const AwsSettings& settings, const std::string& bucket,
                     const std::string& key, const Query& query);

}  // namespace strain::remote
