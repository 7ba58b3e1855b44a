#include "runtime/vgpu/ptx/Lexer.h"

#include "runtime/vgpu/Fault.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace mpk::vgpu::ptx {
namespace {

bool isDigit(char c) { return c >= '0' && c <= '9'; }

bool isWordCharacter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || isDigit(c) || c == '_' || c == '$' ||
         c == '%' || c == '.';
}

template <typename T, typename... Base>
bool parseAll(std::string_view text, T &value, Base... base) {
  auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

/// The letter of a prefix such as 0x, in lower case.
char radixLetter(std::string_view word) {
  return word.size() > 2 && word[0] == '0' ? char(word[1] | 0x20) : '\0';
}

bool parseInteger(std::string_view word, U64 &value) {
  if (word.ends_with('U'))
    word.remove_suffix(1);
  if (radixLetter(word) == 'x')
    return parseAll(word.substr(2), value, 16);
  if (radixLetter(word) == 'b')
    return parseAll(word.substr(2), value, 2);
  return parseAll(word, value, word.starts_with('0') ? 8 : 10);
}

} // namespace

void Lexer::skipBlanksAndComments() {
  while (!rest.empty()) {
    size_t length = 0;
    if (rest[0] == ' ' || rest[0] == '\t' || rest[0] == '\n' || rest[0] == '\r') {
      tokenLine += rest[0] == '\n';
      length = 1;
    } else if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      size_t end = rest.find("*/", 2);
      if (end == rest.npos)
        refusePtx(tokenLine, "the comment has no end");
      length = end + 2;
      tokenLine += std::count(rest.begin(), rest.begin() + length, '\n');
    } else {
      return;
    }
    rest.remove_prefix(length);
  }
}

size_t Lexer::tokenLength() const {
  if (rest.empty())
    return 0;
  if (rest[0] == '"') {
    size_t end = rest.find('"', 1);
    if (end == rest.npos)
      refusePtx(tokenLine, "the string has no end");
    return end + 1;
  }
  bool isDecimal = isDigit(rest[0]) && (radixLetter(rest) < 'a' || radixLetter(rest) > 'z');
  size_t length = 0;
  while (length < rest.size()) {
    char c = rest[length];
    bool signsExponent = isDecimal && (c == '+' || c == '-') && (rest[length - 1] | 0x20) == 'e';
    if (isWordCharacter(c) || signsExponent)
      ++length;
    else if (rest.substr(length).starts_with("::"))
      length += 2;
    else
      break;
  }
  return std::max<size_t>(length, 1);
}

std::string_view Lexer::take() {
  std::string_view taken = token;
  takenLine = tokenLine;
  skipBlanksAndComments();
  token = rest.substr(0, tokenLength());
  rest.remove_prefix(token.size());
  return taken;
}

bool Lexer::atNumber() const { return !token.empty() && (isDigit(token[0]) || token == "-"); }

bool Lexer::accept(std::string_view wanted) {
  if (token != wanted)
    return false;
  take();
  return true;
}

void Lexer::expect(std::string_view wanted) {
  if (!accept(wanted))
    refuse(fmt::format("'{}'", wanted));
}

std::string_view Lexer::takeName() {
  if (token.empty() || !isWordCharacter(token[0]) || isDigit(token[0]) || token[0] == '.')
    refuse("a name");
  return take();
}

U64 Lexer::takeInteger() {
  bool isNegative = accept("-");
  U64 value = 0;
  if (!parseInteger(token, value))
    refuse("an integer");
  take();
  return isNegative ? -value : value;
}

Operand Lexer::takeLiteral() {
  bool isNegative = accept("-");
  Operand literal;
  char letter = radixLetter(token);
  if (letter == 'f' || letter == 'd') {
    literal.kind = letter == 'f' ? Operand::Float32 : Operand::Float64;
    if (token.size() != (letter == 'f' ? 10 : 18) || !parseAll(token.substr(2), literal.value, 16))
      refuse("0f and 8 hexadecimal digits, or 0d and 16");
  } else if (parseInteger(token, literal.value)) {
    literal.kind = Operand::Integer;
  } else if (double decimal = 0;
             token.find_first_of(".eE") != token.npos && parseAll(token, decimal)) {
    literal.kind = Operand::Float64;
    literal.value = std::bit_cast<U64>(decimal);
  } else {
    refuse("a number");
  }
  take();
  if (isNegative && literal.kind == Operand::Integer)
    literal.value = -literal.value;
  else if (isNegative)
    literal.value ^= U64(1) << (literal.kind == Operand::Float32 ? 31 : 63);
  return literal;
}

void Lexer::refuse(std::string_view expected) const {
  if (token.empty())
    refusePtx(tokenLine, "expected {}, found the end of the text", expected);
  refusePtx(tokenLine, "expected {}, found '{}'", expected, token);
}

} // namespace mpk::vgpu::ptx
