#ifndef MPK_RUNTIME_VGPU_DECODE_SYMBOLS_H
#define MPK_RUNTIME_VGPU_DECODE_SYMBOLS_H

#include "runtime/vgpu/machine/Kernel.h"

#include <functional>

namespace mpk::vgpu {

/// Gives a variable in global memory its address.
using GlobalPlacer = std::function<U64(const ptx::Variable &)>;

/// A literal as a value of `type`. Throws Fault if it cannot be one.
U64 literalBits(const ptx::Operand &literal, Type type, int line);

/// What the names in one kernel mean.
class Symbols {
public:
  struct Register {
    Type type;
    U32 number;
  };

  struct Address {
    Space space;
    U64 value;
  };

  /// Lays out the kernel's parameters and its shared and local variables.
  Symbols(const ptx::Module &module, const ptx::Entry &entry, GlobalPlacer placeGlobal,
          Kernel &kernel);

  std::optional<Register> findRegister(std::string_view name, int scope) const;
  std::optional<Address> findVariable(std::string_view name, int scope) const;
  /// The index of the statement that follows a label.
  const size_t *findLabel(std::string_view name, int scope) const;
  const std::vector<std::string_view> *findBranchTargets(std::string_view name, int scope) const;

private:
  template <typename Value>
  const Value *find(std::map<std::string_view, Value> ptx::Scope::*names, std::string_view name,
                    int scope) const;
  const ptx::Variable *findDeclaration(std::string_view name, int scope) const;
  void layOutUsedVariables(Kernel &kernel);

  const ptx::Module &module;
  const ptx::Entry &entry;
  GlobalPlacer placeGlobal;
  std::map<const ptx::Variable *, U64> offsets;
};

} // namespace mpk::vgpu

#endif
