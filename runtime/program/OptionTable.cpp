#include "runtime/program/OptionTable.h"

#include "runtime/device/Abi.h"
#include "runtime/program/OptionValues.h"
#include "support/Spelling.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk {

std::string Option::flag() const {
  std::string spelt = std::string("--") + name;
  std::ranges::replace(spelt, '_', '-');
  return spelt;
}

std::span<const Option> allOptions() {
  static constexpr Option kOptions[] = {
#define MPK_OPTION(Type, member, byDefault, ...) {.kind = OptionValue<Type>::kKind, __VA_ARGS__},
#include "runtime/program/CompileOptions.def"
  };
  return kOptions;
}

const Option &findOption(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Option &option : allOptions()) {
    if (option.name == name)
      return option;
    names.emplace_back(option.name);
  }
  throw BadInput("there is no option '{}'{}; expected one of {}", name, suggestion(name, names),
                 fmt::join(names, ", "));
}

void GivenOptions::set(const Option &option, const std::string &text) {
  forEachOption([&]<typename Type>(const Option &row, Type CompileOptions::*, auto given) {
    if (&row != &option)
      return;
    if (this->*given)
      throw BadInput("{} is given twice", option.flag());
    Type value = OptionValue<Type>::parse(option, text);
    if (option.kind != OptionKind::Flag || value != Type())
      (this->*given).emplace(std::move(value));
  });
}

CompileOptions GivenOptions::over(CompileOptions base, bool isNetwork) const {
  if (target && *target != base.target)
    base.workers = 0;
  forEachOption([&](const Option &, auto member, auto given) {
    if (this->*given)
      base.*member = *(this->*given);
  });
  // These two exclude each other, so the one that is given replaces the other in `base`.
  if (hiddenStates.has_value() != keepHiddenStates.has_value()) {
    base.hiddenStates = hiddenStates.value_or(false);
    base.keepHiddenStates = keepHiddenStates.value_or(false);
  }
  // These two both choose an accuracy, so the one that is given overrules the other in `base`.
  if (precise && matmul)
    requireFloat32(*matmul);
  if (matmul)
    base.precise = *matmul == Matmul::F32 && (base.precise || !isNetwork);
  if (precise || (matmul && !isNetwork))
    base.matmul = Matmul::F32;
  return base;
}

void GivenOptions::requireFitForNetwork() const {
  const CompileOptions defaults;
  forEachOption([&](const Option &option, auto member, auto given) {
    if (option.isForDecoders && this->*given && *(this->*given) != defaults.*member)
      throw BadInput("it runs on tensors, and {} is for decoders", option.flag());
  });
}

} // namespace mpk
