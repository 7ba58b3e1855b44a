#ifndef MPK_COMPILER_CODEGEN_NVVMLIBRARIES_H
#define MPK_COMPILER_CODEGEN_NVVMLIBRARIES_H

#include <filesystem>
#include <nvJitLink.h>
#include <nvvm.h>
#include <string>

namespace mpk {

#define MPK_NVVM_FUNCTIONS(X)                                                                      \
  X(version, nvvmVersion)                                                                          \
  X(getErrorString, nvvmGetErrorString)                                                            \
  X(createProgram, nvvmCreateProgram)                                                              \
  X(destroyProgram, nvvmDestroyProgram)                                                            \
  X(addModule, nvvmAddModuleToProgram)                                                             \
  X(addModuleLazily, nvvmLazyAddModuleToProgram)                                                   \
  X(verifyProgram, nvvmVerifyProgram)                                                              \
  X(compileProgram, nvvmCompileProgram)                                                            \
  X(getLogSize, nvvmGetProgramLogSize)                                                             \
  X(getLog, nvvmGetProgramLog)                                                                     \
  X(getResultSize, nvvmGetCompiledResultSize)                                                      \
  X(getResult, nvvmGetCompiledResult)

#define MPK_NVJITLINK_FUNCTIONS(X)                                                                 \
  X(version, nvJitLinkVersion)                                                                     \
  X(create, nvJitLinkCreate)                                                                       \
  X(destroy, nvJitLinkDestroy)                                                                     \
  X(addData, nvJitLinkAddData)                                                                     \
  X(complete, nvJitLinkComplete)                                                                   \
  X(getErrorLogSize, nvJitLinkGetErrorLogSize)                                                     \
  X(getErrorLog, nvJitLinkGetErrorLog)                                                             \
  X(getInfoLogSize, nvJitLinkGetInfoLogSize)                                                       \
  X(getInfoLog, nvJitLinkGetInfoLog)                                                               \
  X(getPtxSize, nvJitLinkGetLinkedPtxSize)                                                         \
  X(getPtx, nvJitLinkGetLinkedPtx)                                                                 \
  X(getCubinSize, nvJitLinkGetLinkedCubinSize)                                                     \
  X(getCubin, nvJitLinkGetLinkedCubin)

/// libNVVM and nvJitLink, which are loaded only for a custom task in NVVM IR.
struct NvvmLibraries {
// NOLINTNEXTLINE(bugprone-macro-parentheses): `member` is a declarator.
#define MPK_DECLARE(member, symbol) decltype(&::symbol) member = nullptr;
  struct {
    MPK_NVVM_FUNCTIONS(MPK_DECLARE)
  } nvvm;
  struct {
    MPK_NVJITLINK_FUNCTIONS(MPK_DECLARE)
  } linker;
#undef MPK_DECLARE

  std::string versions;
  std::filesystem::path nvvmFolder;

  /// The bitcode of the `__nv_` math functions.
  std::string readLibdevice() const;

  /// This and readLibdevice throw Failure, with the remedy, if a file is missing.
  static const NvvmLibraries &get();
};

} // namespace mpk

#endif
