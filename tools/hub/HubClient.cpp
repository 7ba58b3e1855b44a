#include "tools/hub/HubClient.h"

#include "support/Error.h"
#include "support/Files.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <spawn.h>
#include <sstream>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

namespace fs = std::filesystem;

namespace mpk {
namespace {

using Words = std::vector<std::string>;

/// Runs `hf download` with `choice`, the arguments that choose files. A question is silent, and
/// stays off the network.
bool runDownload(const fs::path &program, const HubFiles &files, const Words &choice,
                 bool isQuestion) {
  Words command = {program, "download", files.id};
  command.insert(command.end(), choice.begin(), choice.end());
  command.insert(command.end(), {"--revision", files.revision, "--cache-dir", files.cache});
  // Its hints to upgrade cost a request, and do not apply to a pinned version.
  Words variables = {"HF_HUB_DISABLE_UPDATE_CHECK=1"};
  if (isQuestion)
    variables.emplace_back("HF_HUB_OFFLINE=1");
  for (char **variable = environ; *variable; ++variable)
    variables.emplace_back(*variable);
  auto pointersTo = [](Words &words) {
    std::vector<char *> pointers(words.size() + 1);
    std::ranges::transform(words, pointers.begin(), [](std::string &word) { return word.data(); });
    return pointers;
  };

  // Standard input and output belong to mpkc's requests and results.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (isQuestion)
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  int error = posix_spawn(&child, program.c_str(), &actions, nullptr, pointersTo(command).data(),
                          pointersTo(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw Failure("{}: cannot start the hub's client: {}", program.string(), std::strerror(error));

  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      throw Failure("{}: cannot wait for it: {}", program.string(), std::strerror(errno));
  if (WIFSIGNALED(status))
    throw Failure("{}: the download was ended by signal {}", program.string(), WTERMSIG(status));
  return WEXITSTATUS(status) == 0;
}

/// Offline, the client fails if its list has a file that matches a pattern and is not cached.
bool succeedsOffline(const fs::path &program, const HubFiles &files, Words choice) {
  for (const std::string &name : files.names)
    choice.insert(choice.end(), {"--include", name});
  return runDownload(program, files, choice, /*isQuestion=*/true);
}

} // namespace

HubProgram::HubProgram() : program(findHubClient(executableFolder())) {}

std::optional<std::string> HubProgram::findObstacle() const {
  if (program)
    return std::nullopt;
  return "the hub's client `hf` is not on PATH; run `pip install huggingface_hub`, or name a "
         "checkpoint's folder";
}

bool HubProgram::download(const HubFiles &files) const {
  return runDownload(program.value(), files, files.names, /*isQuestion=*/false);
}

bool HubProgram::knowsThatNoneExists(const HubFiles &files) const {
  // A dry run also fails if the client has no list.
  return program && succeedsOffline(*program, files, {"--dry-run"});
}

bool HubProgram::knowsThatSomeExist(const HubFiles &files) const {
  return program && !succeedsOffline(*program, files, {});
}

std::optional<std::string> hubOfflineVariable() {
  for (const char *variable : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    const char *value = std::getenv(variable);
    if (!value || !*value)
      continue;
    for (const char *yes : {"1", "on", "yes", "true"})
      if (strcasecmp(value, yes) == 0)
        return variable;
    break;
  }
  return std::nullopt;
}

std::optional<fs::path> findHubClient(const fs::path &programFolder) {
  std::vector<fs::path> folders;
  // Around an installed program, such a folder may be anybody's.
  if (std::error_code ignored; fs::exists(programFolder / "../CMakeCache.txt", ignored))
    folders.push_back((programFolder / "../../.deps/venv/bin").lexically_normal());
  const char *path = std::getenv("PATH");
  std::istringstream entries(path ? path : "");
  for (std::string entry; std::getline(entries, entry, ':');)
    if (!entry.empty())
      folders.emplace_back(entry);
  for (const fs::path &folder : folders) {
    fs::path client = folder / "hf";
    if (access(client.c_str(), X_OK) == 0 && fs::is_regular_file(client))
      return client;
  }
  return std::nullopt;
}

} // namespace mpk
