#include "passes/task/OptionAttributes.h"

#include "ir/task/Task.h"
#include "runtime/program/OptionValues.h"

using namespace mlir;

namespace mpk {
namespace {

constexpr std::string_view kAlwaysWritten[] = {"target", "workers", "max_rows", "max_context",
                                               "page_size"};

template <typename Attr>
Attr expect(const Option &option, Attribute attribute, std::string_view expected) {
  auto typed = dyn_cast<Attr>(attribute);
  if (!typed)
    throw BadInput("its '{}' is not {}", option.name, expected);
  return typed;
}

/// No option takes -1.
int64_t integerIn(Attribute attribute) {
  auto integer = dyn_cast<IntegerAttr>(attribute);
  return integer ? integer.getValue().trySExtValue().value_or(-1) : -1;
}

Attribute write(Builder &builder, bool) { return builder.getUnitAttr(); }

void read(const Option &option, Attribute attribute, bool &value) {
  value = bool(expect<UnitAttr>(option, attribute, "a name alone"));
}

Attribute write(Builder &builder, int64_t value) { return builder.getI64IntegerAttr(value); }

void read(const Option &option, Attribute attribute, int64_t &value) {
  value = integerIn(expect<IntegerAttr>(option, attribute, "an integer"));
}

template <typename Word>
Attribute write(Builder &builder, const Word &value) {
  return builder.getStringAttr(OptionValue<Word>::write(value).template get<std::string>());
}

template <typename Word>
void read(const Option &option, Attribute attribute, Word &value) {
  value = OptionValue<Word>::parse(option, expect<StringAttr>(option, attribute, "a string").str());
}

Attribute write(Builder &builder, const Tuning &tuning) {
  NamedAttrList choices;
  for (const auto &[name, value] : tuning.choices())
    choices.append(name, write(builder, value));
  return builder.getDictionaryAttr(choices);
}

void read(const Option &option, Attribute attribute, Tuning &tuning) {
  for (NamedAttribute choice : expect<DictionaryAttr>(option, attribute, "a dictionary"))
    tuning.set(choice.getName().strref(), integerIn(choice.getValue()));
}

Attribute write(Builder &builder, const Target &target) {
  return task::TargetAttr::of(builder.getContext(), target);
}

void read(const Option &option, Attribute attribute, Target &target) {
  target = expect<task::TargetAttr>(option, attribute, "a target").getValue();
}

} // namespace

NamedAttrList attributesOf(Builder &builder, const CompileOptions &options) {
  const CompileOptions defaults;
  NamedAttrList attributes;
  forEachOption([&](const Option &option, auto member, auto) {
    if (options.*member != defaults.*member || llvm::is_contained(kAlwaysWritten, option.name))
      attributes.append(option.name, write(builder, options.*member));
  });
  return attributes;
}

CompileOptions optionsOf(mlir::Operation *program) {
  CompileOptions options;
  forEachOption([&](const Option &option, auto member, auto) {
    if (Attribute attribute = program->getAttr(option.name))
      read(option, attribute, options.*member);
  });
  return options;
}

} // namespace mpk
