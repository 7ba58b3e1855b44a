// What a user's function may not compile to. These throw SourceError.

#ifndef MPK_COMPILER_CODEGEN_CUSTOMCHECKS_H
#define MPK_COMPILER_CODEGEN_CUSTOMCHECKS_H

#include <string_view>

namespace mpk {

/// A call would cost every task of the kernel registers and a stack.
void checkInlined(std::string_view ptx);

/// For the PTX of a function alone. It may not call, hang the block or end a worker, or have shared
/// memory that the compiler has not counted.
void checkCustomPtx(std::string_view ptx);

} // namespace mpk

#endif
