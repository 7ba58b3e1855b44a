#include "tools/mpkc/Console.h"

#include "support/Error.h"

#include <cstring>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sys/ioctl.h>
#include <unistd.h>

namespace mpk::cli {
namespace {

/// Results and the status line may share one terminal.
struct Screen {
  std::mutex mutex;
  bool showsStatus = false;
  bool isAmidResult = false;

  void eraseStatus() {
    if (std::exchange(showsStatus, false))
      std::fputs("\r\033[K", stderr);
  }
} screen;

/// A line that wrapped could not be erased.
size_t statusColumns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 1 ? size.ws_col - 1 : 79;
}

} // namespace

std::string printable(std::string_view text) {
  constexpr size_t kLongestLine = 4000;
  std::string shown;
  size_t column = 0;
  bool isCut = false;
  for (unsigned char letter : text) {
    column = letter == '\n' ? 0 : column + 1;
    // A letter of several bytes is not cut in two.
    bool cuts = column > kLongestLine && (isCut || (letter & 0xC0) != 0x80);
    if (cuts)
      shown += isCut ? "" : "...";
    else if (std::iscntrl(letter) && letter != '\n' && letter != '\t')
      shown += fmt::format("\\x{:02X}", letter);
    else
      shown += static_cast<char>(letter);
    isCut = cuts;
  }
  return shown;
}

void print(std::string_view text) {
  if (text.empty())
    return;
  std::scoped_lock lock(screen.mutex);
  screen.eraseStatus();
  screen.isAmidResult = !text.ends_with('\n');
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Failure("cannot write to standard output: {}", std::strerror(errno));
}

void printJsonLine(const nlohmann::ordered_json &object) {
  print(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void requireFile(std::string_view option, std::string_view value) {
  if (value == "-")
    throw BadInput("{} needs a file, since standard output has the results; name a file", option);
}

void say(std::string_view message) {
  std::scoped_lock lock(screen.mutex);
  screen.eraseStatus();
  std::fputs(fmt::format("mpkc: {}\n", printable(message)).c_str(), stderr);
}

bool hasStatusLine() {
  const char *terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) && !(terminal && std::string_view(terminal) == "dumb");
}

void showStatus(std::string_view status) {
  std::scoped_lock lock(screen.mutex);
  // Through a pipe, results may reach the terminal too.
  bool isInTheWay =
      screen.isAmidResult && (isatty(STDOUT_FILENO) || lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0);
  if (status.empty() || isInTheWay)
    return screen.eraseStatus();
  std::string line = fmt::format("mpkc: {}", status).substr(0, statusColumns());
  std::fputs(fmt::format("\r{}\033[K", line).c_str(), stderr);
  screen.showsStatus = true;
}

} // namespace mpk::cli
