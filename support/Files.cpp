#include "support/Files.h"

#include "support/Error.h"
#include "support/FileLedger.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <random>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mpk {
namespace {

class Descriptor {
public:
  explicit Descriptor(int number) : number(number) {}
  ~Descriptor() {
    if (number >= 0)
      close(number);
  }
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;

  const int number;
};

bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR)
      return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

/// Devices and pipes are written in place: renaming over one would destroy it.
/// An open descriptor's name counts, whatever file it has been redirected to.
bool isStream(const fs::path &path) {
  std::string name = path.lexically_normal();
  for (const char *start : {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/"})
    if (name.starts_with(start))
      return true;
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

/// Fills a new file, and gives it the permissions of the one that it is to replace.
bool fill(const Descriptor &file, std::string_view bytes, const fs::path &replaced) {
  if (file.number < 0)
    return false;
  if (struct stat old = {}; stat(replaced.c_str(), &old) == 0)
    fchmod(file.number, old.st_mode & ACCESSPERMS);
  return writeAll(file.number, bytes) && fsync(file.number) == 0;
}

/// The file gets its name only once it is whole, so a kill leaves nothing. Not every file system
/// can do this.
bool writeThenName(const fs::path &name, std::string_view bytes, const fs::path &replaced) {
  Descriptor file(open(name.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  return fill(file, bytes, replaced) &&
         linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.number).c_str(), AT_FDCWD,
                name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool nameThenWrite(const fs::path &name, std::string_view bytes, const fs::path &replaced) {
  return fill(Descriptor(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)), bytes,
              replaced);
}

} // namespace

MappedFile::MappedFile(const fs::path &path) {
  Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (int cause = errno; file.number < 0 && cause == ENOENT) {
    std::error_code notALink;
    if (fs::path target = fs::read_symlink(path, notALink); !notALink)
      throw BadInput(
          "{}: a link to {}, which does not exist; download the model again, or copy its "
          "folder with `cp -rL`",
          path.string(), target.string());
    errno = cause;
  }
  if (file.number < 0 || fstat(file.number, &status) != 0)
    throw BadInput("{}: cannot open: {}", path.string(), std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    throw BadInput("{}: expected a regular file, found a {}", path.string(),
                   S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  noteInput(path);
  if (status.st_size == 0)
    return;
  std::array<char, 32> start = {};
  if (pread(file.number, start.data(), start.size(), 0) > 0)
    refuseLfsPointer({start.data(), start.size()}, path);
  void *address = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (address == MAP_FAILED)
    throw BadInput("{}: cannot map: {}", path.string(), std::strerror(errno));
  mapping = std::string_view(static_cast<const char *>(address), status.st_size);
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    munmap(const_cast<char *>(mapping.data()), mapping.size());
}

void releaseMappedPages(std::string_view bytes) {
  auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  auto address = reinterpret_cast<uintptr_t>(bytes.data());
  uintptr_t begin = (address + page - 1) / page * page;
  uintptr_t end = (address + bytes.size()) / page * page;
  if (begin < end)
    madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
}

std::string readFile(const fs::path &path) { return std::string(MappedFile(path).bytes()); }

void checkWritable(const fs::path &path) {
  std::error_code ignored;
  if (path.empty())
    throw BadInput("cannot write a file with an empty name");
  if (fs::is_directory(path, ignored))
    throw BadInput("{}: cannot write: it is a folder; name a file", path.string());
  if (isStream(path))
    return;
  if (fs::equivalent(path, "/dev/stdout", ignored))
    throw BadInput("{}: standard output goes there too; give each its own file", path.string());
  fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (access((folder / "").c_str(), W_OK) != 0)
    throw BadInput("{}: cannot write in {}: {}", path.string(), folder.string(),
                   std::strerror(errno));
}

void writeFile(const fs::path &path, std::string_view bytes) {
  checkWritable(path);
  if (isStream(path)) {
    Descriptor stream(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (stream.number < 0 || !writeAll(stream.number, bytes))
      throw Failure("{}: cannot write: {}", path.string(), std::strerror(errno));
    return;
  }
  // Resolved first, so that a symbolic link keeps pointing at the new contents.
  fs::path target = fs::weakly_canonical(fs::absolute(path));
  fs::path temporary = target.parent_path() / fmt::format(".mpk-{:08x}", std::random_device()());
  if ((writeThenName(temporary, bytes, target) || nameThenWrite(temporary, bytes, target)) &&
      rename(temporary.c_str(), target.c_str()) == 0)
    return;
  int cause = errno;
  if (cause != EEXIST)
    unlink(temporary.c_str());
  throw Failure("{}: cannot write: {}", path.string(), std::strerror(cause));
}

void refuseLfsPointer(std::string_view bytes, const fs::path &file) {
  if (bytes.starts_with("version https://git-lfs"))
    throw BadInput("{}: this is a Git LFS pointer, not the file it stands for; run `git lfs pull` "
                   "in the clone, or name the model by its hub id",
                   file.string());
}

bool isListed(const fs::path &path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool staysInFolder(const std::string &name) {
  fs::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

bool isTemporaryName(std::string_view name) {
  return name.starts_with(".mpk-") && name.size() == std::string_view(".mpk-01234567").size();
}

fs::path executableFolder() { return fs::read_symlink("/proc/self/exe").parent_path(); }

} // namespace mpk
