// A graph or IR that mpkc writes has a comment with a digest of the text. It tells the model itself
// from an edit of it, which may use any weights.

#ifndef MPK_COMPILER_WRITTENMARK_H
#define MPK_COMPILER_WRITTENMARK_H

#include <string>

namespace mpk {

enum class WrittenMark { Absent, Intact, Edited };

/// `text` is a JSON graph as mpkc writes it, or IR.
std::string addWrittenMark(std::string text);
/// A change of white space is no edit.
WrittenMark writtenMarkOf(std::string_view text);

} // namespace mpk

#endif
