#include "runtime/program/CompileOptions.h"

#include "runtime/program/OptionValues.h"

namespace mpk {
namespace {

void checkRange(std::string_view flag, int64_t value, int64_t most) {
  if (value < 1 || value > most)
    throw BadInput("{} is {}; expected 1 to {}", flag, value, most);
}

} // namespace

CompileOptions CompileOptions::resolved(int64_t modelContext) const {
  CompileOptions options = *this;
  if (workers == 0)
    options.workers = target.smCount;
  if (maxContext == 0)
    options.maxContext = modelContext;
  options.check();
  return options;
}

void CompileOptions::check() const {
  target.check();
  if (workers < 1 || workers > target.smCount)
    throw BadInput("--workers is {}, but each needs an SM of its own; {} takes 1 to {}", workers,
                   target.name, target.smCount);
  forEachOption([&]<typename Type>(const Option &option, Type CompileOptions::*member, auto) {
    if constexpr (OptionValue<Type>::kKind == OptionKind::Count)
      checkRange(option.flag(), this->*member, option.most);
  });
  if (hiddenStates && keepHiddenStates)
    throw BadInput("--hidden-states leaves the logits out, and --keep-hidden-states keeps them; "
                   "give only one");
  if (precise)
    requireFloat32(matmul);
}

void requireFloat32(Matmul matmul) {
  if (matmul != Matmul::F32)
    throw BadInput("--precise keeps float32 accuracy, and --matmul {} gives it up; leave one out",
                   toString(matmul));
}

std::string_view toString(Matmul matmul) { return matmul == Matmul::F32 ? "f32" : "tf32"; }

CompileOptions readCompileOptions(const JsonValue &description) {
  CompileOptions options;
  forEachOption([&]<typename Type>(const Option &option, Type CompileOptions::*member, auto) {
    if (std::optional<JsonValue> stored = description.find(option.name))
      options.*member = OptionValue<Type>::read(option, *stored);
  });
  return options;
}

nlohmann::json toJson(const CompileOptions &options) {
  nlohmann::json description;
  forEachOption([&]<typename Type>(const Option &option, Type CompileOptions::*member, auto) {
    description[option.name] = OptionValue<Type>::write(options.*member);
  });
  return description;
}

} // namespace mpk
