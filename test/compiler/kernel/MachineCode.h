// The virtual GPU runs PTX, so a fault of ptxas shows only on a card, or in its machine code.

#ifndef MPK_TEST_COMPILER_KERNEL_MACHINECODE_H
#define MPK_TEST_COMPILER_KERNEL_MACHINECODE_H

#include "runtime/artifact/Artifact.h"

#include <string>
#include <vector>

namespace mpk::test {

/// By the nvdisasm that `tools/setup --for-check` installs.
std::string disassemble(std::string_view cubin);

/// The instructions of a kernel that read a uniform register which some path to them has not set.
/// A write under a predicate counts as made, and one in a function does not count for its caller.
std::vector<std::string> findUnsetUniformReads(const std::string &listing);

/// That it has no such reads, that its `wgmma`s overlap, and that it owns the registers it lends.
void expectSoundMachineCode(const Kernel &kernel);

} // namespace mpk::test

#endif
