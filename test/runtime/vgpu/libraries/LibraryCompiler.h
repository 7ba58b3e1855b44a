#ifndef MPK_TEST_RUNTIME_VGPU_LIBRARIES_LIBRARYCOMPILER_H
#define MPK_TEST_RUNTIME_VGPU_LIBRARIES_LIBRARYCOMPILER_H

#include <string>

namespace mpk::test {

/// The PTX, for sm_90a, of source that may include this folder's files and NVIDIA's libraries.
/// Throws Failure if those are not installed.
std::string compileWithLibraries(const std::string &source);

} // namespace mpk::test

#endif
