#ifndef MPK_TOOLS_TOKENIZER_FRAGMENT_H
#define MPK_TOOLS_TOKENIZER_FRAGMENT_H

#include "tools/tokenizer/Pattern.h"

#include <functional>

namespace mpk {

/// A part of the text on its way to the model. It knows through every edit whether it began the
/// input, because Metaspace may mark that part alone.
class Fragment {
public:
  /// A whole input, which is valid UTF-8.
  explicit Fragment(std::string_view input);

  std::string_view text() const { return bytes; }
  bool beginsInput() const { return opening != 0; }

  /// `part` lies within text().
  Fragment slice(std::string_view part) const;

  /// An empty fragment stays empty.
  void prepend(std::string_view prefix);
  void replace(const Pattern &pattern, std::string_view content);
  /// For a change that gives each character a counterpart, such as a change of case.
  void respell(const std::function<std::string(std::string_view)> &spelling);

private:
  Fragment(std::string_view bytes, size_t opening) : bytes(bytes), opening(opening) {}

  std::string bytes;
  /// So many of the leading bytes stem from the input's first character.
  size_t opening;
};

} // namespace mpk

#endif
