// The rows of CompileOptions.def, for code that treats all options alike.

#ifndef MPK_RUNTIME_PROGRAM_OPTIONTABLE_H
#define MPK_RUNTIME_PROGRAM_OPTIONTABLE_H

#include "runtime/program/CompileOptions.h"

namespace mpk {

/// How an option's value is written.
enum class OptionKind { Flag, Count, Word, File };

struct Option {
  /// It follows from the row's type.
  OptionKind kind;
  const char *name;
  /// What stands for the value in a usage line.
  const char *placeholder = "N";
  /// A count is from 1 to this.
  int64_t most = INT64_MAX;
  /// A network refuses any value but the default.
  bool isForDecoders = false;
  const char *help;

  /// The name as the command line and messages have it, such as `--max-rows`.
  std::string flag() const;
};

std::span<const Option> allOptions();
/// Throws BadInput if there is none of that name.
const Option &findOption(std::string_view name);

/// The options that a user has given. The others keep an artifact's value, or their default.
struct GivenOptions {
#define MPK_OPTION(Type, member, ...) std::optional<Type> member;
#include "runtime/program/CompileOptions.def"

  /// Takes a value as a user writes it, and reads the file that it may name. A flag that is `false`
  /// is not given. Throws BadInput for a wrong value, or if the option has one already.
  void set(const Option &option, const std::string &text);

  /// `base` with these in place of its own. Throws BadInput if they do not suit each other.
  /// Ranges are left to CompileOptions::check.
  CompileOptions over(CompileOptions base, bool isNetwork) const;
  /// Throws BadInput if one that is for decoders has another value than its default.
  void requireFitForNetwork() const;
};

/// Calls `visit(option, member of CompileOptions, member of GivenOptions)` for each row.
template <typename Visit>
void forEachOption(Visit visit) {
  auto option = allOptions().begin();
#define MPK_OPTION(Type, member, ...)                                                              \
  visit(*option++, &CompileOptions::member, &GivenOptions::member);
#include "runtime/program/CompileOptions.def"
}

} // namespace mpk

#endif
