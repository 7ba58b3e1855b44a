#ifndef MPK_TEST_SUPPORT_TESTSUPPORT_H
#define MPK_TEST_SUPPORT_TESTSUPPORT_H

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace mpk::test {

/// A path inside the repository.
std::filesystem::path sourcePath(const std::filesystem::path &relative);

/// A path inside the optional collection of further cases beside the repository, if it is there.
std::optional<std::filesystem::path> externalCase(const std::filesystem::path &relative);

/// The message of the bad-input error that `action` throws. Anything else fails the test.
std::string refusal(const std::function<void()> &action);

/// An empty folder that is removed with its contents.
class ScratchFolder {
public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder &) = delete;
  ScratchFolder &operator=(const ScratchFolder &) = delete;

  const std::filesystem::path &path() const { return root; }
  std::filesystem::path operator/(const std::filesystem::path &name) const { return root / name; }

private:
  std::filesystem::path root;
};

} // namespace mpk::test

#endif
