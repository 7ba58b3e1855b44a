#ifndef MPK_COMPILER_CODEGEN_NVRTCLIBRARY_H
#define MPK_COMPILER_CODEGEN_NVRTCLIBRARY_H

#include <filesystem>
#include <nvrtc.h>
#include <string>

namespace mpk {

#define MPK_NVRTC_FUNCTIONS(X)                                                                     \
  X(version, nvrtcVersion)                                                                         \
  X(getErrorString, nvrtcGetErrorString)                                                           \
  X(createProgram, nvrtcCreateProgram)                                                             \
  X(destroyProgram, nvrtcDestroyProgram)                                                           \
  X(compileProgram, nvrtcCompileProgram)                                                           \
  X(getLogSize, nvrtcGetProgramLogSize)                                                            \
  X(getLog, nvrtcGetProgramLog)                                                                    \
  X(getPtxSize, nvrtcGetPTXSize)                                                                   \
  X(getPtx, nvrtcGetPTX)                                                                           \
  X(getLtoIrSize, nvrtcGetLTOIRSize)                                                               \
  X(getLtoIr, nvrtcGetLTOIR)                                                                       \
  X(getCubinSize, nvrtcGetCUBINSize)                                                               \
  X(getCubin, nvrtcGetCUBIN)

/// NVRTC is loaded at run time, so that artifacts run on machines without it.
struct NvrtcLibrary {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a declarator.
#define MPK_DECLARE(member, symbol) decltype(&::symbol) member = nullptr;
  MPK_NVRTC_FUNCTIONS(MPK_DECLARE)
#undef MPK_DECLARE

  /// Its version and where it was found.
  std::string description;
  std::filesystem::path folder;
  /// From 12.9, it keeps what it compiled in the driver's cache.
  bool caches = false;
  /// Whether it is the release whose machine code the tests check.
  bool isTested = false;

  /// Throws Failure, with the remedy, if there is none.
  static const NvrtcLibrary &get();
};

} // namespace mpk

#endif
