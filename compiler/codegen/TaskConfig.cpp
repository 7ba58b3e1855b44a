#include "compiler/codegen/TaskConfig.h"

#include "compiler/codegen/FormulaCode.h"

#include <cctype>
#include <fmt/format.h>
#include <utility>

namespace mpk {
namespace {

struct MemberPrinter {
  const std::string &name;

  std::string operator()(const Specialisation::TypeName &type) const {
    return fmt::format("using {} = {};", name, type.text);
  }
  std::string operator()(int64_t value) const {
    return fmt::format("static constexpr U32 {} = {};", name, value);
  }
  std::string operator()(bool value) const {
    return fmt::format("static constexpr bool {} = {};", name, value);
  }
  std::string operator()(float value) const {
    return fmt::format("static constexpr float {} = {:.8e}F;", name, value);
  }
};

/// `gate_bias` gives `kGateBias`.
std::string constantFor(std::string_view role) {
  std::string name = "k";
  bool startsWord = true;
  for (char letter : role)
    if (bool isCapital = std::exchange(startsWord, letter == '_'); !startsWord)
      name += isCapital ? static_cast<char>(std::toupper(letter)) : letter;
  return name;
}

std::string writeSlots(const Signature &signature) {
  std::vector<std::string> names;
  names.reserve(signature.operands.size());
  for (const auto &operand : signature.operands)
    names.push_back(constantFor(operand.name));
  return names.empty() ? "" : fmt::format("  enum : U32 {{ {} }};\n", fmt::join(names, ", "));
}

constexpr std::string_view kElementMembers = R"(  struct Row {{
{fields}  }};
  template <typename Tensors, typename Team>
  static MPK_DEVICE Row prepare(const Tensors &tensors, const Team &team, U32 row) {{
{prepare}    return {{{names}}};
  }}
  template <typename Tensors>
  static MPK_DEVICE auto element(const Tensors &tensors, const Row &row, U32 column) {{
{restore}{element}    return {result};
  }}
)";

std::string writeFunctions(const ElementFormula &formula) {
  FormulaCode code(formula.element, {{formula.row, "row"}, {formula.column, "column"}},
                   {formula.column});
  std::string fields, names, restore;
  for (const auto &[type, name] : code.carried()) {
    fields += fmt::format("    {} {};\n", type, name);
    names += (names.empty() ? "" : ", ") + name;
    restore += fmt::format("    {0} {1} = row.{1};\n", type, name);
  }
  return fmt::format(kElementMembers, fmt::arg("fields", fields),
                     fmt::arg("prepare", code.statements(0, true)), fmt::arg("names", names),
                     fmt::arg("restore", restore), fmt::arg("element", code.statements(1)),
                     fmt::arg("result", code.result()));
}

std::string writeFunctions(const ProductFormula &formula) {
  auto function = [&](std::string_view name, std::string_view parameters, formula::Expr part) {
    FormulaCode code(part, {{formula.batch, "batch"},
                            {formula.row, "row"},
                            {formula.column, "column"},
                            {formula.depth, "k"},
                            {formula.sum, "sum"}});
    return fmt::format("  template <typename Tensors>\n"
                       "  static MPK_DEVICE auto {}(const Tensors &tensors, U32 batch, {}) {{\n"
                       "{}    return {};\n  }}\n",
                       name, parameters, code.statements(0), code.result());
  };
  return function("left", "U32 row, U32 k", formula.left) +
         function("right", "U32 column, U32 k", formula.right) +
         function("finish", "U32 row, U32 column, float sum", formula.finish);
}

} // namespace

std::string writeConfigMembers(const Signature &signature, const Specialisation &specialisation) {
  std::string text = writeSlots(signature);
  for (const auto &[name, value] : specialisation.config)
    text += fmt::format("  {}\n", std::visit(MemberPrinter{name}, value));
  if (const auto *element = std::get_if<ElementFormula>(&specialisation.code))
    text += writeFunctions(*element);
  if (const auto *product = std::get_if<ProductFormula>(&specialisation.code))
    text += writeFunctions(*product);
  return text;
}

} // namespace mpk
