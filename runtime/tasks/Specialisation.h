#ifndef MPK_RUNTIME_TASKS_SPECIALISATION_H
#define MPK_RUNTIME_TASKS_SPECIALISATION_H

#include "runtime/formula/Expr.h"

#include <variant>

namespace mpk {

/// A user's device function. Its name is a C identifier.
struct CustomFunction {
  enum class Language { Cuda, Nvvm };

  static constexpr std::string_view kNameLetters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
  static bool isName(std::string_view text);

  std::string name;
  Language language = Language::Cuda;
  std::string source;

  auto operator<=>(const CustomFunction &) const = default;
};

// In these formulas, a load is of a row and a column, and its tensor is a slot of the descriptor.

/// What the generic task computes.
struct ElementFormula {
  formula::Expr row;
  formula::Expr column;
  formula::Expr element;
};

/// What the product task computes: `finish` of the `sum` over `depth` of `left` times `right`.
struct ProductFormula {
  formula::Expr batch;
  formula::Expr row;
  formula::Expr column;
  formula::Expr depth;
  formula::Expr sum;
  formula::Expr left;
  formula::Expr right;
  formula::Expr finish;
};

/// The same for a linear task, whose right factor is its matrix.
struct LinearFormula {
  formula::Expr row;
  formula::Expr column;
  formula::Expr depth;
  formula::Expr sum;
  formula::Expr left;
  formula::Expr finish;
};

/// An instance of a template in runtime/device/tasks.
struct Specialisation {
  struct TypeName {
    std::string text;
  };
  using Value = std::variant<TypeName, int64_t, bool, float>;

  std::string header;
  std::string task;
  /// The members of the template's Config, beside the slot of each operand.
  std::vector<std::pair<std::string, Value>> config;
  /// What the Config's functions compute, if it has any.
  std::variant<std::monostate, CustomFunction, ElementFormula, ProductFormula, LinearFormula> code =
      {};
};

} // namespace mpk

#endif
