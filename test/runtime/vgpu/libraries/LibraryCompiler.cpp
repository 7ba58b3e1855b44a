#include "test/runtime/vgpu/libraries/LibraryCompiler.h"

#include "compiler/codegen/NvrtcLibrary.h"
#include "support/Error.h"
#include "test/support/TestSupport.h"

#include <vector>

namespace mpk::test {
namespace {

std::vector<std::string> compilerOptions() {
  std::vector<std::string> options = {"-arch=compute_90a", "-std=c++17", "-default-device",
                                      "-lineinfo"};
  for (const char *folder : {"test/runtime/vgpu/libraries", ".deps/libraries/nvidia/cu13/include",
                             ".deps/libraries/nvidia/cu13/include/cccl",
                             ".deps/libraries/cutlass_library/source/include"}) {
    std::string path = sourcePath(folder);
    if (!std::filesystem::is_directory(path))
      throw Failure("{} is missing; run tools/setup --for-check", path);
    options.push_back("-I" + path);
  }
  return options;
}

} // namespace

std::string compileWithLibraries(const std::string &source) {
  const NvrtcLibrary &nvrtc = NvrtcLibrary::get();
  std::vector<std::string> options = compilerOptions();
  std::vector<const char *> pointers;
  pointers.reserve(options.size());
  for (const std::string &option : options)
    pointers.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  nvrtcResult result =
      nvrtc.createProgram(&program, source.c_str(), "test.cu", 0, nullptr, nullptr);
  if (result == NVRTC_SUCCESS)
    result = nvrtc.compileProgram(program, pointers.size(), pointers.data());
  bool isCompiled = result == NVRTC_SUCCESS;
  size_t size = 0;
  (isCompiled ? nvrtc.getPtxSize : nvrtc.getLogSize)(program, &size);
  std::string text(size, '\0');
  (isCompiled ? nvrtc.getPtx : nvrtc.getLog)(program, text.data());
  std::erase(text, '\0');
  nvrtc.destroyProgram(&program);
  if (!isCompiled)
    throw Failure("NVRTC {} failed: {}\n{}", nvrtc.description, nvrtc.getErrorString(result), text);
  return text;
}

} // namespace mpk::test
