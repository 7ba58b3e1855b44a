#include "runtime/vgpu/decode/Symbols.h"

#include "runtime/vgpu/Fault.h"

#include <bit>
#include <charconv>

namespace mpk::vgpu {
namespace {

constexpr U64 kMaxParameterBytes = 32764;
constexpr U64 kMaxStaticSharedBytes = 48 << 10;
constexpr U64 kMaxLocalBytes = 512 << 10;

U64 append(const ptx::Variable &variable, U64 &size, U64 limit, const char *what) {
  U64 offset = roundUp(size, variable.alignment);
  size = offset + variable.bytes;
  if (size > limit)
    refusePtx(variable.line, "'{}' brings {} to {} bytes; the limit is {}", variable.name, what,
              size, limit);
  return offset;
}

} // namespace

U64 literalBits(const ptx::Operand &literal, Type type, int line) {
  if (literal.kind == ptx::Operand::Integer && !type.isFloat())
    return literal.value;
  if (literal.kind == ptx::Operand::Float32 && type.bits == 32)
    return literal.value;
  if (literal.kind == ptx::Operand::Float32 && type.bits == 64)
    return std::bit_cast<U64>(double(std::bit_cast<float>(U32(literal.value))));
  if (literal.kind == ptx::Operand::Float64 && type.bits == 32)
    return std::bit_cast<U32>(float(std::bit_cast<double>(literal.value)));
  if (literal.kind == ptx::Operand::Float64 && type.bits == 64)
    return literal.value;
  refusePtx(line, "an operand is not a {}-bit {}", type.bits,
            type.isFloat() ? "floating-point value" : "integer");
}

Symbols::Symbols(const ptx::Module &module, const ptx::Entry &entry, GlobalPlacer placeGlobal,
                 Kernel &kernel)
    : module(module), entry(entry), placeGlobal(std::move(placeGlobal)) {
  for (const ptx::Variable &parameter : entry.parameters) {
    U64 offset = append(parameter, kernel.parameterBytes, kMaxParameterBytes, "the parameters");
    offsets[&parameter] = offset;
    kernel.parameters.push_back({offset, parameter.bytes});
  }
  layOutUsedVariables(kernel);
}

void Symbols::layOutUsedVariables(Kernel &kernel) {
  std::vector<const ptx::Variable *> dynamic;
  for (const ptx::Statement &statement : entry.statements) {
    for (const ptx::Operand &operand : statement.operands) {
      if (operand.name.empty() || operand.name.starts_with('%'))
        continue;
      const ptx::Variable *variable = findDeclaration(operand.name, statement.scope);
      if (!variable || offsets.contains(variable))
        continue;
      if (variable->space == Space::Local)
        offsets[variable] = append(*variable, kernel.localBytes, kMaxLocalBytes, "local memory");
      else if (variable->space == Space::Shared && variable->isExtern)
        dynamic.push_back(variable);
      else if (variable->space == Space::Shared)
        offsets[variable] = kSharedBase + append(*variable, kernel.staticSharedBytes,
                                                 kMaxStaticSharedBytes, "static shared memory");
    }
  }
  // All names of dynamic shared memory mean the same bytes.
  for (const ptx::Variable *variable : dynamic)
    kernel.staticSharedBytes = roundUp(kernel.staticSharedBytes, variable->alignment);
  for (const ptx::Variable *variable : dynamic)
    offsets[variable] = kSharedBase + kernel.staticSharedBytes;
}

template <typename Value>
const Value *Symbols::find(std::map<std::string_view, Value> ptx::Scope::*names,
                           std::string_view name, int scope) const {
  for (; scope >= 0; scope = entry.scopes[scope].parent) {
    const auto &declared = entry.scopes[scope].*names;
    if (auto found = declared.find(name); found != declared.end())
      return &found->second;
  }
  return nullptr;
}

std::optional<Symbols::Register> Symbols::findRegister(std::string_view name, int scope) const {
  std::string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  U32 index = ~U32(0);
  std::from_chars(name.begin() + stem.size(), name.end(), index);
  for (; scope >= 0; scope = entry.scopes[scope].parent) {
    const ptx::Scope &declared = entry.scopes[scope];
    if (auto single = declared.registers.find(name); single != declared.registers.end())
      return Register{single->second.type, single->second.first};
    auto range = declared.registerRanges.find(stem);
    if (range != declared.registerRanges.end() && index < range->second.count)
      return Register{range->second.type, range->second.first + index};
  }
  return std::nullopt;
}

const ptx::Variable *Symbols::findDeclaration(std::string_view name, int scope) const {
  if (const ptx::Variable *variable = find(&ptx::Scope::variables, name, scope))
    return variable;
  for (const ptx::Variable &parameter : entry.parameters)
    if (parameter.name == name)
      return &parameter;
  auto global = module.variables.find(name);
  return global == module.variables.end() ? nullptr : &global->second;
}

std::optional<Symbols::Address> Symbols::findVariable(std::string_view name, int scope) const {
  const ptx::Variable *variable = findDeclaration(name, scope);
  if (variable && variable->space == Space::Global)
    return Address{Space::Global, placeGlobal(*variable)};
  auto offset = offsets.find(variable);
  if (offset == offsets.end())
    return std::nullopt;
  return Address{offset->first->space, offset->second};
}

const size_t *Symbols::findLabel(std::string_view name, int scope) const {
  return find(&ptx::Scope::labels, name, scope);
}

const std::vector<std::string_view> *Symbols::findBranchTargets(std::string_view name,
                                                                int scope) const {
  return find(&ptx::Scope::branchTargets, name, scope);
}

} // namespace mpk::vgpu
