#include "runtime/quant/Codec.h"

#include "runtime/quant/ScaledCodecs.h"

#include <fmt/format.h>

namespace mpk::quant {

std::span<const Codec *const> allCodecs() {
  static const Codec *const codecs[] = {&int4Codec(), &int8Codec(), &fp8Codec()};
  return codecs;
}

std::string_view toString(Code code) { return codecOf(code).name(); }
int64_t bitsOf(Code code) { return codecOf(code).bits(); }

std::optional<Code> parseCode(std::string_view name) {
  for (size_t index = 0; index < allCodecs().size(); ++index)
    if (allCodecs()[index]->name() == name)
      return static_cast<Code>(index);
  return std::nullopt;
}

Code readCode(const JsonValue &name) {
  if (std::optional<Code> code = parseCode(name.string()))
    return *code;
  std::vector<std::string_view> names;
  for (const Codec *codec : allCodecs())
    names.push_back(codec->name());
  name.refuse(fmt::format("expected one of {}, found {}", fmt::join(names, ", "), name.excerpt()));
}

} // namespace mpk::quant
