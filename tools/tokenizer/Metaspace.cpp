#include "tools/tokenizer/Metaspace.h"

#include "tools/tokenizer/Fields.h"

namespace mpk {
namespace {

/// Older files have only `add_prefix_space`, and some have both keys.
Metaspace::Prepend readPrepend(const JsonValue &step) {
  using enum Metaspace::Prepend;
  bool addsPrefix = readFlag(step, "add_prefix_space", true);
  if (!step.find("prepend_scheme"))
    return addsPrefix ? Always : Never;
  std::string scheme = supportedChoice(step, "prepend_scheme", {"always", "first", "never"});
  if (scheme == "never")
    return Never;
  if (!addsPrefix)
    step.at("add_prefix_space").refuse("false contradicts the prepend_scheme " + quoteJson(scheme));
  return scheme == "first" ? First : Always;
}

} // namespace

Metaspace::Metaspace(const JsonValue &step)
    : marker(readCharacter(step.at("replacement"))), prepend(readPrepend(step)),
      splits(readFlag(step, "split", true)) {}

} // namespace mpk
