// NVRTC with a memory, which the tests name in $MPKC_NVRTC: compiling a tiny kernel takes fifty
// times as long as running it. Calls that are not defined here resolve to NVRTC's own.
//
// Unless MPK_ASSEMBLES, it also leaves out ptxas, which takes half of the time and whose machine
// code the virtual GPU does not run.

#include "support/Error.h"
#include "support/Files.h"

#include <dlfcn.h>
#include <map>
#include <nlohmann/json.hpp>

#include <zstd.h>

#pragma GCC visibility push(default)
#include <nvrtc.h>
#pragma GCC visibility pop

#define XXH_INLINE_ALL
#include <xxhash.h>

#define MPK_REAL(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

namespace {

namespace fs = std::filesystem;
using Texts = std::map<std::string, std::string>;

struct Program {
  nvrtcProgram real = nullptr;
  /// The source, and the headers that it reaches.
  Texts inputs;
  Texts outputs;
};

Program &programOf(nvrtcProgram handle) { return *reinterpret_cast<Program *>(handle); }

/// A change to one task's header thus keeps the kernels that lack the task.
void addWithIncludes(const std::string &name, const std::string &text, const Texts &headers,
                     Texts &inputs) {
  if (!inputs.try_emplace(name, text).second)
    return;
  for (const auto &[path, header] : headers)
    if (text.find(fs::path(path).filename().string()) != std::string::npos)
      addWithIncludes(path, header, headers, inputs);
}

fs::path entryOf(const Program &program, const std::vector<std::string> &options) {
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  std::vector<uint8_t> key =
      nlohmann::json::to_cbor({MPK_NVRTC_FILE, major, minor, options, program.inputs});
  XXH128_hash_t hash = XXH3_128bits(key.data(), key.size());
  return fs::path(MPK_CACHE_FOLDER) / fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

Texts load(const fs::path &entry) {
  std::string packed = mpk::readFile(entry);
  std::string bytes(ZSTD_getFrameContentSize(packed.data(), packed.size()), '\0');
  ZSTD_decompress(bytes.data(), bytes.size(), packed.data(), packed.size());
  // tools/check removes entries that have long been unused.
  fs::last_write_time(entry, fs::file_time_type::clock::now());
  return nlohmann::json::from_cbor(bytes);
}

void store(const fs::path &entry, const Texts &outputs) {
  std::vector<uint8_t> bytes = nlohmann::json::to_cbor(outputs);
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  fs::create_directories(entry.parent_path());
  try {
    mpk::writeFile(entry, packed);
  } catch (const mpk::Error &) {
    // Some tests leave no room for files.
    return;
  }
}

std::string fetch(nvrtcProgram program, nvrtcResult (*getSize)(nvrtcProgram, size_t *),
                  nvrtcResult (*get)(nvrtcProgram, char *)) {
  size_t size = 0;
  getSize(program, &size);
  std::string bytes(size, '\0');
  get(program, bytes.data());
  return bytes;
}

nvrtcResult compile(Program &program, const std::vector<std::string> &options) {
  std::vector<const char *> pointers;
  std::ranges::transform(options, std::back_inserter(pointers), &std::string::c_str);
  nvrtcProgram real = program.real;
  nvrtcResult result = MPK_REAL(nvrtcCompileProgram)(real, pointers.size(), pointers.data());
  program.outputs = {
      {"log", fetch(real, MPK_REAL(nvrtcGetProgramLogSize), MPK_REAL(nvrtcGetProgramLog))},
      {"ptx", fetch(real, MPK_REAL(nvrtcGetPTXSize), MPK_REAL(nvrtcGetPTX))},
      {"cubin", fetch(real, MPK_REAL(nvrtcGetCUBINSize), MPK_REAL(nvrtcGetCUBIN))},
      {"lto", fetch(real, MPK_REAL(nvrtcGetLTOIRSize), MPK_REAL(nvrtcGetLTOIR))}};
  return result;
}

/// Whether that changed anything. Code that is to be linked has no machine code anyway.
bool leaveOutAssembler(std::vector<std::string> &options) {
  constexpr std::string_view kReal = "-arch=sm_";
  auto arch =
      std::ranges::find_if(options, [&](auto &option) { return option.starts_with(kReal); });
  if (arch == options.end() || std::ranges::count(options, "-dlto") > 0)
    return false;
  arch->replace(0, kReal.size(), "-arch=compute_");
  return true;
}

} // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram *handle, const char *source, const char *name,
                               int count, const char *const *texts, const char *const *paths) {
  Texts headers;
  for (int index = 0; index < count; ++index)
    headers.emplace(paths[index], texts[index]);
  auto *program = new Program;
  addWithIncludes(name, source, headers, program->inputs);
  *handle = reinterpret_cast<nvrtcProgram>(program);
  return MPK_REAL(nvrtcCreateProgram)(&program->real, source, name, count, texts, paths);
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *handle) {
  std::unique_ptr<Program> program(&programOf(std::exchange(*handle, nullptr)));
  return MPK_REAL(nvrtcDestroyProgram)(&program->real);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram handle, int count, const char *const *given) {
  Program &program = programOf(handle);
  std::vector<std::string> options(given, given + count);
  // Headers on disk are not in the key.
  if (std::ranges::any_of(options, [](auto &option) { return option.starts_with("-I"); }))
    return compile(program, options);

  bool isPtxAlone = !MPK_ASSEMBLES && leaveOutAssembler(options);
  fs::path entry = entryOf(program, options);
  if (fs::exists(entry))
    program.outputs = load(entry);
  else if (nvrtcResult result = compile(program, options); result != NVRTC_SUCCESS)
    return result;
  else
    store(entry, program.outputs);
  if (isPtxAlone) {
    // No kernel has 0 registers, so a test of ptxas's figures cannot pass by mistake.
    program.outputs["log"] +=
        "not assembled: 0 bytes stack frame, 0 bytes spill stores, 0 registers";
    program.outputs["cubin"] = "\177ELF";
  }
  return NVRTC_SUCCESS;
}

#define MPK_OUTPUT(name, output)                                                                   \
  nvrtcResult nvrtcGet##name##Size(nvrtcProgram handle, size_t *size) {                            \
    *size = programOf(handle).outputs[output].size();                                              \
    return NVRTC_SUCCESS;                                                                          \
  }                                                                                                \
  nvrtcResult nvrtcGet##name(nvrtcProgram handle, char *bytes) {                                   \
    std::ranges::copy(programOf(handle).outputs[output], bytes);                                   \
    return NVRTC_SUCCESS;                                                                          \
  }

MPK_OUTPUT(ProgramLog, "log")
MPK_OUTPUT(PTX, "ptx")
MPK_OUTPUT(CUBIN, "cubin")
MPK_OUTPUT(LTOIR, "lto")
