// AWS Signature Version 4. libcurl has its own, but that of 7.88 signs a query and a path as they are
// spelled, not in their canonical form, and what later releases sign differs from one to the next.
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
