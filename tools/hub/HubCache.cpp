#include "tools/hub/HubCache.h"

#include "support/Error.h"
#include "support/Files.h"

#include <cctype>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <pwd.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mpk {
namespace {

bool isFile(const fs::path &path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool isCommitHash(std::string_view text) {
  return text.size() == 40 && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string homeFolder() {
  if (const char *home = std::getenv("HOME"))
    return home;
  if (const passwd *user = getpwuid(getuid()))
    return user->pw_dir;
  throw BadInput("cannot find the Hugging Face cache without a home folder; set HF_HOME");
}

/// The client expands `~` and `$NAME` itself, for values that no shell has seen.
std::string expand(std::string path) {
  if (path == "~" || path.starts_with("~/"))
    path.replace(0, 1, homeFolder());
  for (size_t at = 0; (at = path.find('$', at)) != std::string::npos;) {
    bool braced = path[at + 1] == '{';
    size_t begin = at + 1 + braced;
    size_t end = begin;
    while (std::isalnum(static_cast<unsigned char>(path[end])) || path[end] == '_')
      ++end;
    const char *value = std::getenv(path.substr(begin, end - begin).c_str());
    if (value && (!braced || path[end] == '}')) {
      path.replace(at, end + braced - at, value);
      at += std::strlen(value);
    } else {
      at = end;
    }
  }
  return path;
}

} // namespace

fs::path hubCacheFolder() {
  constexpr std::pair<const char *, const char *> kVariableAndSuffix[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "/hub"},
      {"XDG_CACHE_HOME", "/huggingface/hub"}};
  for (auto [variable, suffix] : kVariableAndSuffix)
    if (const char *value = std::getenv(variable); value && *value)
      return expand(value) + suffix;
  return homeFolder() + "/.cache/huggingface/hub";
}

std::optional<Snapshot> Snapshot::find(const fs::path &cache, const std::string &id,
                                       const std::string &revision) {
  std::string name = "models--" + id;
  if (size_t slash = name.find('/'); slash != std::string::npos)
    name.replace(slash, 1, "--");
  fs::path repository = cache / name;
  fs::path reference = repository / "refs" / revision;
  std::string commit = isFile(reference) ? readFile(reference) : revision;
  if (!isCommitHash(commit))
    return std::nullopt;
  return Snapshot(repository, commit);
}

bool Snapshot::has(const std::string &file) const { return isFile(folder() / file); }

bool Snapshot::isAbsent(const std::string &file) const {
  return !has(file) && isFile(repository / ".no_exist" / hash / file);
}

void Snapshot::markAbsent(const std::string &file) const {
  fs::path marker = repository / ".no_exist" / hash / file;
  std::error_code ignored;
  fs::create_directories(marker.parent_path(), ignored);
  std::ofstream(marker, std::ios::app).close();
}

} // namespace mpk
