// The process's record of what it has read and will write, which keeps an output from replacing an
// input. MappedFile enters what it opens, so a new kind of input needs no check of its own.

#ifndef MPK_SUPPORT_FILELEDGER_H
#define MPK_SUPPORT_FILELEDGER_H

#include <filesystem>

namespace mpk {

/// The parts of a model that lie beside it count too, whether or not they are opened. Throws
/// BadInput if one of these is a reserved output.
void noteInput(const std::filesystem::path &path);

/// Throws BadInput if writing it would fail, or would replace an input so far, a part of any model
/// or a reserved output, under whatever name.
void checkOutput(const std::filesystem::path &path);

/// The same, and it holds against later inputs and outputs. Its folder may be made later if
/// `isFolderMade` is false.
void reserveOutput(const std::filesystem::path &path, bool isFolderMade = true);

} // namespace mpk

#endif
