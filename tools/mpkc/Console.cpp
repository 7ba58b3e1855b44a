#include "tools/mpkc/Console.h"

#include "runtime/support/Error.h"

#include <charconv>
#include <cstring>
#include <nlohmann/json.hpp>

namespace mpk::cli {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Failure("cannot write to standard output: {}", std::strerror(errno));
}

void printJsonLine(const nlohmann::ordered_json &object) {
  print(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

void say(std::string_view message) {
  std::fputs(fmt::format("mpkc: {}\n", message).c_str(), stderr);
}

std::optional<int64_t> parseCount(std::string_view text) {
  int64_t value = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || text.starts_with('-'))
    return std::nullopt;
  return value;
}

} // namespace mpk::cli
