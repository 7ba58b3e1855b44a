// Parses and decodes PTX as loading a module does, for plain and for timed mode. Nothing runs.

#include "runtime/program/TargetTiming.h"
#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/decode/Decoder.h"
#include "runtime/vgpu/decode/Forms.h"
#include "test/fuzz/Fuzzer.h"

#include <fmt/format.h>
#include <ranges>

namespace mpk::fuzz {
namespace {

using namespace vgpu;

void read(std::string_view bytes) {
  static const Timing timing = timingOf(findTarget("h100"));
  GlobalPlacer place = [](const ptx::Variable &) { return U64(1) << 40; };
  try {
    ptx::Module module = ptx::parse(bytes);
    for (const ptx::Entry &entry : module.entries) {
      decodeKernel(module, entry, place, std::nullopt);
      decodeKernel(module, entry, place, TimedDecoding{timing, 32, 90, /*omitsProducts=*/true});
    }
  } catch (const Fault &fault) {
    if (fault.code != CUDA_ERROR_INVALID_PTX)
      throw;
    throw BadInput("{}", fault.what());
  }
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// Lines, each a list of words.
Tree decode(std::string_view bytes) {
  Tree lines = Tree::array();
  for (const std::string &line : split(bytes, '\n'))
    if (!line.empty())
      lines.push_back(split(line, ' '));
  return lines;
}

std::string encode(const Tree &lines) {
  std::string text;
  for (const Tree &line : lines)
    text += fmt::format("{}\n", fmt::join(line.get<std::vector<std::string>>(), " "));
  return text;
}

std::string inventOpcode(Random &random) {
  std::vector<std::string> words;
  for (std::string group : split(random.among(instructionForms().all()).pattern, '.')) {
    bool isOptional = group.ends_with('?');
    group.resize(group.size() - isOptional);
    if (!isOptional || random.oneIn(2))
      words.push_back(random.among(split(group, '|')));
  }
  return fmt::to_string(fmt::join(words, "."));
}

/// Replaces the line before the last by any instruction, over the registers that seeds.py declares.
void inventStatement(Tree &lines, Random &random) {
  constexpr std::string_view kOperands[] = {"%p1",
                                            "%rs1",
                                            "%r1",
                                            "%rd1",
                                            "0",
                                            "16",
                                            "0f3F800000",
                                            "[%rd1]",
                                            "[%r1+8]",
                                            "[%rd1,{%r1,%r2}]",
                                            "_",
                                            "%r1|%p1",
                                            "{%r1,%r2}",
                                            "{%r1,%r2,%r3,%r4}",
                                            "{%rd1,%rd2,%rd3,%rd4}",
                                            "{%r0,%r1,%r2,%r3,%r4,%r5,%r6,%r7}"};
  std::string opcode = inventOpcode(random);
  std::string_view usual = opcode.ends_with("64")   ? "%rd2"
                           : opcode.ends_with("16") ? "%rs2"
                                                    : "%r2";
  std::vector<std::string> operands(random.below(6), std::string(usual));
  size_t odds = 3;
  // Chance would never give a wgmma its many operands.
  if (size_t shape = opcode.find("m64n"); shape != opcode.npos) {
    std::vector<std::string> sums(std::stoi(opcode.substr(shape + 4)) / 2, "%r1");
    operands = {
        fmt::format("{{{}}}", fmt::join(sums, ",")), "%rd1", "%rd2", "%p1", "1", "1", "0", "1"};
    odds = operands.size();
  }
  Tree line = {opcode};
  for (const std::string &operand : operands)
    line.push_back(fmt::format("{}{}", random.oneIn(odds) ? random.among(kOperands) : operand,
                               &operand != &operands.back() ? "," : ""));
  line.push_back(";");
  lines.at(lines.size() - 2) = line;
}

constexpr Codec kWords = {decode, encode};

} // namespace

const Target kTarget = {read, &kWords, inventStatement};

} // namespace mpk::fuzz
