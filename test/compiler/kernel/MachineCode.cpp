#include "test/compiler/kernel/MachineCode.h"

#include "runtime/device/Abi.h"
#include "support/Error.h"
#include "support/Files.h"
#include "test/support/TestSupport.h"

#include <algorithm>
#include <bitset>
#include <gmock/gmock.h>
#include <map>
#include <sstream>
#include <utility>

namespace mpk::test {
namespace {

using Registers = std::bitset<256>;

struct Instruction {
  std::string text;
  Registers reads;
  Registers writes;
  std::vector<std::string> targets;
  bool goesOn = true;
};

bool contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

/// Whether its first operand that is no predicate is a uniform register that it writes. One that is
/// missing here raises a false alarm, and hides no fault.
bool writesUniform(std::string_view opcode) {
  std::string_view name = opcode.substr(0, opcode.find('.'));
  if (name.starts_with('U'))
    return !contains(name, "SETP") && name != "UR2UP";
  return name.ends_with("2UR") || name.ends_with("REDUX") || name == "LDCU" || name == "VOTEU" ||
         name == "ELECT" || name == "SYNCS";
}

int resultWidth(std::string_view opcode) {
  if (contains(opcode, ".128"))
    return 4;
  return contains(opcode, ".64") || contains(opcode, ".WIDE") || opcode == "CS2UR" ? 2 : 1;
}

void addRegisters(Registers &registers, const char *number, int width, int first = 0) {
  for (int offset = first; offset < width; ++offset)
    registers.set(std::stoi(number) + offset);
}

void addReads(Registers &reads, const std::string &operand) {
  for (size_t place = 0; (place = operand.find("UR", place)) != operand.npos; place += 2) {
    size_t end = std::min(operand.find_first_not_of("0123456789", place + 2), operand.size());
    bool isPair = operand.substr(0, place).ends_with("desc[") || operand.substr(end, 3) == ".64";
    if (end > place + 2)
      addRegisters(reads, &operand[place + 2], isPair ? 2 : 1);
  }
}

/// Of a branch's one target, `(.L_x_1), or of a table's, .L_x_1,.L_x_2"*);
void addLabels(std::vector<std::string> &labels, const std::string &operand) {
  if (!operand.starts_with("`(") && !operand.starts_with(".L_"))
    return;
  size_t begin = operand.find_first_not_of("`(");
  std::istringstream list(operand.substr(begin, operand.find_first_of(")\"") - begin));
  for (std::string label; std::getline(list, label, ',');)
    labels.push_back(label);
}

/// Such as `/*0050*/ @!P0 LDG.E R7, desc[UR8][R2.64] ;`
Instruction parseInstruction(const std::string &line) {
  Instruction instruction;
  std::istringstream words(line);
  std::string opcode;
  words >> instruction.text >> opcode;
  bool isConditional = opcode.starts_with('@');
  if (isConditional)
    words >> opcode;
  std::erase(opcode, ';');
  instruction.text += " " + opcode;

  bool awaitsResult = writesUniform(opcode);
  int place = 0;
  for (std::string operand; words >> operand; ++place) {
    instruction.text += " " + operand;
    addLabels(instruction.targets, operand);
    std::string_view bare = std::string_view(operand).substr(operand.starts_with('!'));
    if (bare.starts_with('P') || bare.starts_with("UP")) {
      isConditional = true;
      continue;
    }
    if (awaitsResult && operand.starts_with("UR") && operand[2] != 'Z')
      addRegisters(instruction.writes, &operand[2], resultWidth(opcode));
    // A `wgmma`'s descriptors of A and B, or that of B alone after the registers of A.
    else if (operand.starts_with("gdesc[UR"))
      addRegisters(instruction.reads, &operand[8], 4, place == 1 ? 0 : 2);
    else
      addReads(instruction.reads, operand);
    awaitsResult = false;
  }

  // Other instructions name labels too, as places at which lanes will meet.
  bool branches = opcode.starts_with("BRA") || opcode.starts_with("BRX");
  if (!branches && !opcode.starts_with("CALL"))
    instruction.targets.clear();
  else if (instruction.targets.empty())
    throw Failure("a branch has no known target: {}", instruction.text);
  instruction.goesOn = isConditional || contains(opcode, ".DIV") || contains(opcode, ".CONV") ||
                       !(branches || opcode == "EXIT" || opcode.starts_with("RET"));
  return instruction;
}

size_t countOf(std::string_view word, std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1))
    ++count;
  return count;
}

} // namespace

std::string disassemble(std::string_view cubin) {
  ScratchFolder folder;
  writeFile(folder / "kernel.cubin", cubin);
  std::string command =
      fmt::format("'{}' --print-code '{}' > '{}'",
                  sourcePath(".deps/libraries/nvidia/cu13/bin/nvdisasm").string(),
                  (folder / "kernel.cubin").string(), (folder / "kernel.sass").string());
  // NOLINTNEXTLINE(bugprone-command-processor)
  if (std::system(command.c_str()) != 0)
    throw Failure("{} failed; `tools/setup --for-check` installs nvdisasm", command);
  return readFile(folder / "kernel.sass");
}

std::vector<std::string> findUnsetUniformReads(const std::string &listing) {
  std::vector<Instruction> code;
  std::map<std::string, size_t> labels;
  std::istringstream lines(listing);
  for (std::string line; std::getline(lines >> std::ws, line);)
    if (line.starts_with("/*"))
      code.push_back(parseInstruction(line));
    else if (line.ends_with(':'))
      labels[line.substr(0, line.size() - 1)] = code.size();
  if (code.empty())
    throw Failure("the listing has no instructions");

  // Before each instruction. The sets only grow, so the search ends.
  std::vector<Registers> mayBeUnset(code.size() + 1);
  mayBeUnset.front().set();
  for (std::vector<size_t> pending = {0}; !pending.empty();) {
    size_t index = pending.back();
    pending.pop_back();
    if (index == code.size())
      continue;
    auto reach = [&](size_t next) {
      Registers joined = mayBeUnset[next] | (mayBeUnset[index] & ~code[index].writes);
      if (joined != std::exchange(mayBeUnset[next], joined))
        pending.push_back(next);
    };
    for (const std::string &target : code[index].targets)
      reach(labels.at(target));
    if (code[index].goesOn)
      reach(index + 1);
  }

  std::vector<std::string> found;
  for (size_t index = 0; index < code.size(); ++index)
    if ((code[index].reads & mayBeUnset[index]).any())
      found.push_back(code[index].text);
  return found;
}

void expectSoundMachineCode(const Kernel &kernel) {
  std::string listing = disassemble(kernel.cubin);
  EXPECT_THAT(findUnsetUniformReads(listing), testing::IsEmpty());
  // Where ptxas serialises them, it waits after each.
  EXPECT_LE(2 * countOf("WARPGROUP.DEPBAR", listing), countOf("HGMMA", listing));
  // With fewer, a task would wait for ever for those that it borrows.
  if (countOf("setmaxnreg", kernel.ptx) != 0) {
    EXPECT_EQ(kernel.resources.registers, device::kRegistersBesideLoaders);
    EXPECT_GT(countOf("USETMAXREG", listing), 0U);
  }
}

} // namespace mpk::test
