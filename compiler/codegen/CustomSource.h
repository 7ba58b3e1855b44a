// How users' functions enter the kernel's text. Each kind has its own copy under its own names, so
// functions cannot clash, and each copy has one caller, into which the compiler inlines it.

#ifndef MPK_COMPILER_CODEGEN_CUSTOMSOURCE_H
#define MPK_COMPILER_CODEGEN_CUSTOMSOURCE_H

#include "runtime/tasks/CheckedOperator.h"

namespace mpk {

struct CustomKind {
  size_t kind = 0;
  CustomFunction function;
  /// One operator that runs it.
  uint32_t planIndex = 0;
  uint32_t operatorIndex = 0;
};

/// What CUDA C++ calls the copy.
std::string symbolOf(const CustomKind &custom);

/// Defines those in CUDA C++ and declares those in NVVM IR. `text` is the start of the kernel.
void appendCustomFunctions(std::string &text, const std::vector<CustomKind> &customKinds);

// These throw SourceError for a text that is unfit.

/// The copy of a function in NVVM IR.
std::string nvvmOf(const CustomKind &custom);

/// A kernel that only calls the function, with an argument of which the compiler knows nothing.
std::string probeOf(const CustomKind &custom);

} // namespace mpk

#endif
