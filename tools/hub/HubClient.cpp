#include "tools/hub/HubClient.h"

#include "runtime/support/Error.h"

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

pid_t spawn(std::vector<std::string> &command) {
  std::vector<char *> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string &word : command)
    arguments.push_back(word.data());
  arguments.push_back(nullptr);

  // Its hints to upgrade cost a request, and do not apply to a pinned version.
  std::string noUpdateCheck = "HF_HUB_DISABLE_UPDATE_CHECK=1";
  std::vector<char *> environment = {noUpdateCheck.data()};
  for (char **variable = environ; *variable; ++variable)
    environment.push_back(*variable);
  environment.push_back(nullptr);

  // Standard input and output belong to mpkc's requests and results.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  int error =
      posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    throw Failure("{}: cannot start the hub's client: {}", command[0], std::strerror(error));
  return child;
}

} // namespace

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

bool runHubClient(const fs::path &client, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), client.string());
  pid_t child = spawn(arguments);
  int status = 0;
  while (waitpid(child, &status, 0) < 0)
    if (errno != EINTR)
      throw Failure("{}: cannot wait for it: {}", client.string(), std::strerror(errno));
  if (WIFSIGNALED(status))
    throw Failure("{}: the download was ended by signal {}", client.string(), WTERMSIG(status));
  return WEXITSTATUS(status) == 0;
}

} // namespace mpk
