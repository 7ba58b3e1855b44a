#ifndef MPK_RUNTIME_VGPU_PTX_LEXER_H
#define MPK_RUNTIME_VGPU_PTX_LEXER_H

#include "runtime/vgpu/ptx/Syntax.h"

namespace mpk::vgpu::ptx {

/// Splits PTX into words, strings and single punctuation marks. A word runs through dots and
/// double colons, so an opcode with all its modifiers is one.
class Lexer {
public:
  explicit Lexer(std::string_view text) : rest(text) { take(); }

  /// Empty at the end of the text.
  std::string_view peek() const { return token; }
  /// Of the token that was taken last.
  int line() const { return takenLine; }
  int nextLine() const { return tokenLine; }
  bool atNumber() const;

  std::string_view take();
  bool accept(std::string_view wanted);
  void expect(std::string_view wanted);
  std::string_view takeName();
  U64 takeInteger();
  /// An integer or floating-point literal, with its sign.
  Operand takeLiteral();

  [[noreturn]] void refuse(std::string_view expected) const;

private:
  void skipBlanksAndComments();
  size_t tokenLength() const;

  std::string_view rest;
  std::string_view token;
  int tokenLine = 1;
  int takenLine = 1;
};

} // namespace mpk::vgpu::ptx

#endif
