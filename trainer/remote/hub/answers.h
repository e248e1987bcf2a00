// Parses the JSON that the hub's API answers with.
#pragma once

#include <string>
#include <string_view>

#include "trainer/remote/listing.h"

namespace strain::remote {

// Adds the files on one page of a repository's tree. Returns false if the text is not such a page.
bool add_tree_page(std::string_view text, Listing& listing);

// Returns the commit in the description of a repository, or "" if there is none.
std::string described_commit(std::string_view text);

}  // namespace strain::remote
