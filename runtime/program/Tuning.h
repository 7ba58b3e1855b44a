#ifndef MPK_RUNTIME_PROGRAM_TUNING_H
#define MPK_RUNTIME_PROGRAM_TUNING_H

#include "support/Json.h"

#include <map>
#include <span>

namespace mpk {

/// One decision about a schedule that changes its speed and not what it computes.
struct Choice {
  std::string_view name;
  /// All that it may be, which is also what a search tries.
  std::vector<int64_t> values;
  std::string_view meaning;
  /// It changes no decode step, so a search leaves it alone.
  bool isForPrompts = false;
};

std::span<const Choice> allChoices();

/// The choices that a user or a search has made. The compiler makes the rest.
class Tuning {
public:
  /// Throws BadInput for an unknown choice or a value that it does not take.
  void set(std::string_view name, int64_t value);
  std::optional<int64_t> find(std::string_view name) const;
  const auto &choices() const { return chosen; }

  bool operator==(const Tuning &) const = default;

private:
  std::map<std::string, int64_t, std::less<>> chosen;
};

/// An object from each choice's name to its value.
Tuning readChoices(const JsonValue &choices);

/// A tuning file. What a search notes in it beside `choices` is passed over.
Tuning readTuningFile(const JsonValue &file);
nlohmann::json toTuningFile(const Tuning &tuning);

} // namespace mpk

#endif
