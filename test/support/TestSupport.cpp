#include "test/support/TestSupport.h"

#include "support/Error.h"

#include <cstdlib>
#include <gtest/gtest.h>

namespace fs = std::filesystem;

namespace mpk::test {

fs::path sourcePath(const fs::path &relative) { return fs::path(MPK_SOURCE_DIR) / relative; }

std::optional<fs::path> externalCase(const fs::path &relative) {
  fs::path path = sourcePath("../shared/cases") / relative;
  return fs::exists(path) ? std::optional(path) : std::nullopt;
}

std::string refusal(const std::function<void()> &action) {
  try {
    action();
  } catch (const BadInput &error) {
    return error.what();
  }
  ADD_FAILURE() << "the input was accepted";
  return "";
}

ScratchFolder::ScratchFolder() {
  std::string pattern = fs::temp_directory_path() / "mpk-test-XXXXXX";
  if (!mkdtemp(pattern.data()))
    throw Failure("cannot make {}", pattern);
  root = pattern;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(root, ignored);
}

} // namespace mpk::test
