#ifndef MPK_RUNTIME_VGPU_PTX_SYNTAX_H
#define MPK_RUNTIME_VGPU_PTX_SYNTAX_H

#include "runtime/vgpu/ptx/Type.h"

#include <map>
#include <vector>

/// PTX as it is written. Names are views of the text, which must outlive them.
namespace mpk::vgpu::ptx {

struct Operand {
  enum Kind : U8 { Name, Integer, Float32, Float64, Address, Vector, Pair };

  Kind kind = Name;
  bool isNegated = false;
  /// Empty in an absolute address.
  std::string_view name;
  /// A literal's bits, or what is added to the name.
  U64 value = 0;
  /// Of `{a, b}`, `a|b` and `[map, {a, b}]`.
  std::vector<Operand> elements;
};

/// What `.loc` says. File 0 is none.
struct SourceLine {
  int file = 0;
  int line = 0;

  auto operator<=>(const SourceLine &) const = default;
};

struct Statement {
  /// With its modifiers, such as "add.s32".
  std::string_view opcode;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  int scope = 0;
  int line = 0;
  SourceLine source;
  /// The calls that it is inlined through, innermost first.
  std::vector<SourceLine> inlinedAt;
};

struct Variable {
  std::string_view name;
  Space space = Space::Global;
  Type type;
  U64 bytes = 0;
  U64 alignment = 1;
  bool isExtern = false;
  std::vector<Operand> initializer;
  int line = 0;
};

/// One register, or the `count` of `%r<count>`. They are numbered through a whole kernel.
struct Registers {
  Type type;
  U32 first = 0;
  U32 count = 0;
};

/// What a pair of braces declares.
struct Scope {
  int parent = -1;
  std::map<std::string_view, Registers> registers;
  std::map<std::string_view, Registers> registerRanges;
  std::map<std::string_view, Variable> variables;
  /// The index of the statement that follows each label.
  std::map<std::string_view, size_t> labels;
  std::map<std::string_view, std::vector<std::string_view>> branchTargets;
};

/// Zero where the kernel states none.
struct LaunchBounds {
  U64 maxThreads = 0;
  Dim3 requiredThreads = {};
  U32 minBlocksPerSm = 0;
  U32 maxRegisters = 0;
};

struct Entry {
  std::string_view name;
  std::vector<Variable> parameters;
  LaunchBounds bounds;
  std::vector<Scope> scopes;
  std::vector<Statement> statements;
  U32 registerCount = 0;
};

struct Module {
  /// 90 for PTX 9.0.
  int version = 0;
  /// 90 and 'a' for sm_90a.
  int arch = 0;
  char archSuffix = 0;
  std::map<std::string_view, Variable> variables;
  std::vector<Entry> entries;
  std::map<int, std::string_view> files;
};

/// Throws Fault at the first line that is not understood.
Module parse(std::string_view text);

} // namespace mpk::vgpu::ptx

#endif
