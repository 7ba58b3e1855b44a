#include "runtime/tasks/Kinds.h"

#include <fmt/format.h>
#include <ranges>

namespace mpk {

const TaskKinds &TaskKinds::all() {
  static const TaskKinds kinds = [] {
    TaskKinds added;
#define MPK_FILE(Name) add##Name##Kinds(added);
#include "runtime/tasks/kinds.inc"
#undef MPK_FILE
    return added;
  }();
  return kinds;
}

const TaskKind &TaskKinds::operator[](const std::string &name) const {
  auto kind = byName.find(name);
  if (kind == byName.end())
    throw BadInput("there is no kind '{}'; expected one of {}", name,
                   fmt::join(std::views::keys(byName), ", "));
  return kind->second;
}

void TaskKinds::add(const char *name, TaskKind kind) {
  if (kind.signature.operands.size() > device::kMaxOperands)
    throw Failure("the kind '{}' has {} operands, and a descriptor holds {}", name,
                  kind.signature.operands.size(), device::kMaxOperands);
  byName.emplace(name, std::move(kind));
}

const Signature &signatureOf(const std::string &kind) { return TaskKinds::all()[kind].signature; }

} // namespace mpk
