#include "trainer/io/json_file.h"

#include <nlohmann/json.hpp>

#include "runtime/error.h"
#include "trainer/io/file.h"

namespace strain {

nlohmann::json read_json_object(const std::filesystem::path& file, std::string_view role) {
  try {
    return nlohmann::json::parse(read_text(file, role));
  } catch (const nlohmann::json::parse_error& error) {
    throw Error("{}: {} is not valid JSON: {}", file.string(), role, error.what());
  }
}

}  // namespace strain
