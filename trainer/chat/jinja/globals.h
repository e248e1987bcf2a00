#pragma once

#include <ctime>
#include <memory>
#include <string_view>

#include "trainer/chat/jinja/access.h"
#include "trainer/chat/jinja/function.h"

namespace strain::jinja {

// The functions that every template can call, and their state during one rendering.
class Globals {
 public:
  explicit Globals(const std::tm& now) : now_(now) {}
  Globals(const Globals&) = delete;
  Globals& operator=(const Globals&) = delete;
  ~Globals();

  // Returns the global function of this name, or an undefined value. `name` must outlive the result.
  Value find(std::string_view name);

 private:
  Value make_namespace(Arguments& arguments);

  std::tm now_;
  // Namespaces can form cycles, or chains too long to destroy recursively. So all of them are kept alive
  // here, and the destructor empties them.
  CountedVector<std::shared_ptr<Namespace>> namespaces_;
};

}  // namespace strain::jinja
