// AWS Signature Version 4. libcurl has its own, but what that signs depends on the release: 7.88 neither
// sorts a query nor hashes an uploaded body, and later ones escape some paths twice.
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
