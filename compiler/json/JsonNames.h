#ifndef MPK_COMPILER_JSON_JSONNAMES_H
#define MPK_COMPILER_JSON_JSONNAMES_H

#include "ir/graph/GraphBuilder.h"
#include "support/Json.h"

#include <fmt/format.h>
#include <map>

namespace mpk {

/// The weights, the functions or the nodes of a decoder that have been read so far.
template <typename Named>
class JsonNames {
public:
  JsonNames(std::string_view kind, std::string_view hint) : kind(kind), hint(hint) {}

  /// Verifies the new op, so that a fault is reported at its own entry.
  void define(const JsonValue &entry, Named value) {
    JsonValue name = entry.at("name");
    if (name.string().empty())
      name.refuse("expected a name, found \"\"");
    auto [known, isNew] = definitions.try_emplace(name.string(), entry, value);
    if (!isNew)
      name.refuse(fmt::format("{} is already the name of {}; each {} needs its own", name.excerpt(),
                              known->second.first.place(), kind));
    if constexpr (std::is_same_v<Named, mlir::Value>)
      if (auto error = graph::findError(value.getDefiningOp()))
        entry.refuse(*error);
  }

  Named operator[](const JsonValue &name) const {
    auto known = definitions.find(name.string());
    if (known == definitions.end())
      name.refuse(fmt::format("unknown {} {}; {}", kind, name.excerpt(), hint));
    return known->second.second;
  }

private:
  std::string_view kind;
  std::string_view hint;
  std::map<std::string, std::pair<JsonValue, Named>> definitions;
};

} // namespace mpk

#endif
