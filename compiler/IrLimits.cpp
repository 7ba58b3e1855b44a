#include "compiler/IrLimits.h"

#include "support/Error.h"

namespace mpk {
namespace {

constexpr size_t kMaxBytes = 256 << 20;
constexpr int kMaxNesting = 128;

size_t endOfString(std::string_view text, size_t quote) {
  size_t at = quote + 1;
  for (; at < text.size() && text[at] != '"'; ++at)
    at += text[at] == '\\';
  return at;
}

} // namespace

void checkIrLimits(std::string_view text, const std::string &origin) {
  if (text.size() > kMaxBytes)
    throw BadInput("{}: it has {} bytes; the limit for IR is {}", origin, text.size(), kMaxBytes);
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    std::string_view rest = text.substr(at);
    if (rest[0] == '"')
      at = endOfString(text, at);
    else if (rest.starts_with("//"))
      at = std::min(text.find_first_of("\r\n", at), text.size());
    else if (rest.starts_with("->") || rest.starts_with(">=") || rest.starts_with("<="))
      ++at;
    else if (std::string_view("([{<").find(rest[0]) != std::string_view::npos)
      ++depth;
    else if (std::string_view(")]}>").find(rest[0]) != std::string_view::npos)
      depth = std::max(depth - 1, 0);
    if (depth > kMaxNesting)
      throw BadInput("{}: the IR nests more than {} levels deep", origin, kMaxNesting);
  }
}

} // namespace mpk
