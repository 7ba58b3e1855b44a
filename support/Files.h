#ifndef MPK_SUPPORT_FILES_H
#define MPK_SUPPORT_FILES_H

#include <filesystem>
#include <string>
#include <string_view>

namespace mpk {

/// A regular file mapped read-only. Throws BadInput if it cannot be opened.
class MappedFile {
public:
  explicit MappedFile(const std::filesystem::path &path);
  ~MappedFile();
  MappedFile(const MappedFile &) = delete;
  MappedFile &operator=(const MappedFile &) = delete;

  std::string_view bytes() const { return mapping; }

private:
  std::string_view mapping;
};

/// Gives back the memory behind part of a MappedFile. It stays readable.
void releaseMappedPages(std::string_view bytes);

std::string readFile(const std::filesystem::path &path);

/// Throws BadInput if writeFile could not succeed, so that long work is not done in vain.
void checkWritable(const std::filesystem::path &path);

/// Replaces the file in one step: after a failure the old contents are whole.
void writeFile(const std::filesystem::path &path, std::string_view bytes);

/// Throws BadInput if `bytes` only stand for the file's contents.
void refuseLfsPointer(std::string_view bytes, const std::filesystem::path &file);

/// A broken link counts, so that it is reported and not passed over.
bool isListed(const std::filesystem::path &path);

/// Whether a name that one file gives for another is within its folder. It is judged by its
/// spelling alone, since the hub cache's files are links that leave their folder.
bool staysInFolder(const std::string &name);

/// Whether writeFile gives such names, which a killed process leaves behind.
bool isTemporaryName(std::string_view name);

/// The folder of the running program.
std::filesystem::path executableFolder();

} // namespace mpk

#endif
