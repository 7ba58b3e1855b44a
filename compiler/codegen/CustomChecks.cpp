#include "compiler/codegen/CustomChecks.h"

#include "compiler/codegen/DeviceCode.h"
#include "compiler/codegen/Text.h"
#include "runtime/device/Abi.h"

#include <fmt/format.h>

namespace mpk {
namespace {

using Words = std::vector<std::string_view>;

/// Each instruction or declaration, as far as its first line goes, without guard or linkage.
std::vector<Words> statementsOf(std::string_view ptx) {
  auto isPrefix = [](std::string_view word) {
    return word.starts_with('@') || word.ends_with(':') || word == ".extern" ||
           word == ".visible" || word == ".weak";
  };
  std::vector<Words> statements;
  for (std::string_view line : split(ptx, "\n"))
    for (std::string_view statement : split(line.substr(0, line.find("//")), ";{}")) {
      Words words = split(statement, " \t,");
      words.erase(words.begin(), std::ranges::find_if_not(words, isPrefix));
      if (!words.empty())
        statements.push_back(std::move(words));
    }
  return statements;
}

bool isForm(std::string_view word, std::string_view instruction) {
  return word.substr(0, word.find('.')) == instruction;
}

} // namespace

void checkInlined(std::string_view ptx) {
  std::string_view callee = "a function pointer";
  for (const Words &words : statementsOf(ptx)) {
    if (words[0] == ".func")
      callee = words.back().substr(0, words.back().find('('));
    if (isForm(words[0], "call"))
      throw SourceError("a call of {} was not inlined, and the kernel has no calls. Avoid "
                        "recursion, function pointers, printf and assert, and mark large helpers "
                        "__forceinline__ or alwaysinline",
                        callee);
  }
}

void checkCustomPtx(std::string_view ptx) {
  checkInlined(ptx);
  int kernels = 0;
  std::string threads = fmt::to_string(device::kThreads);
  for (const Words &words : statementsOf(ptx)) {
    if (words[0] == ".entry" && ++kernels > 1)
      throw SourceError(
          "it defines a kernel, and a model has only one; write __device__ functions");
    if (words[0] == ".shared")
      throw SourceError("it has a __shared__ variable; declare \"shared_bytes\" and use "
                        "task->shared");
    bool isBarrier = isForm(words[0], "bar") || isForm(words[0], "barrier");
    if (isBarrier && words[0] != "bar.warp.sync" && words != Words{"bar.sync", "0", threads})
      throw SourceError("it has the barrier {}, as from __syncthreads(), which would hang beside "
                        "the warps that load weights; call mpk_sync()",
                        words[0]);
    if (words[0] == "exit")
      throw SourceError("it has an exit instruction, and its threads have further tasks; return");
  }
}

} // namespace mpk
