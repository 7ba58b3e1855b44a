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

constexpr std::string_view kStagedMembers = R"(  struct Prepared {{
{fields}  }};
  template <typename Tensors{types}>
  static MPK_DEVICE Prepared prepare(const Tensors &tensors, {early}) {{
{prepare}    return {{{names}}};
  }}
  template <typename Tensors>
  static MPK_DEVICE auto finish(const Tensors &tensors, const Prepared &prepared, {late}) {{
{restore}{finish}    return {result};
  }}
)";

/// As two functions. `prepare` takes `early`, and computes all that does not depend on the one loop
/// of `code`, whose index `finish` takes as `late`.
std::string writeInStages(const FormulaCode &code, std::string_view early, std::string_view late,
                          bool byTeam) {
  std::string fields, names, restore;
  for (const auto &[type, name] : code.carried()) {
    fields += fmt::format("    {} {};\n", type, name);
    names += (names.empty() ? "" : ", ") + name;
    restore += fmt::format("    {0} {1} = prepared.{1};\n", type, name);
  }
  return fmt::format(kStagedMembers, fmt::arg("fields", fields),
                     fmt::arg("types", byTeam ? ", typename Team" : ""), fmt::arg("early", early),
                     fmt::arg("late", late), fmt::arg("prepare", code.statements(0, byTeam)),
                     fmt::arg("names", names), fmt::arg("restore", restore),
                     fmt::arg("finish", code.statements(1)), fmt::arg("result", code.result()));
}

std::string writeFunction(const FormulaCode &code, std::string_view name,
                          std::string_view parameters) {
  return fmt::format("  template <typename Tensors>\n"
                     "  static MPK_DEVICE auto {}(const Tensors &tensors, {}) {{\n"
                     "{}    return {};\n  }}\n",
                     name, parameters, code.statements(0), code.result());
}

std::string writeFunctions(const ElementFormula &formula) {
  FormulaCode code(formula.element, {{formula.row, "row"}, {formula.column, "column"}},
                   {formula.column});
  return writeInStages(code, "const Team &team, U32 row", "U32 column", /*byTeam=*/true);
}

std::string writeFunctions(const ProductFormula &formula) {
  FormulaCode::Names names = {{formula.batch, "batch"},
                              {formula.row, "row"},
                              {formula.column, "column"},
                              {formula.depth, "k"},
                              {formula.sum, "sum"}};
  return writeFunction({formula.left, names}, "left", "U32 batch, U32 row, U32 k") +
         writeFunction({formula.right, names}, "right", "U32 batch, U32 column, U32 k") +
         writeFunction({formula.finish, names}, "finish",
                       "U32 batch, U32 row, U32 column, float sum");
}

std::string writeFunctions(const LinearFormula &formula) {
  FormulaCode::Names names = {
      {formula.row, "row"}, {formula.column, "column"}, {formula.depth, "k"}, {formula.sum, "sum"}};
  return writeFunction({formula.left, names}, "left", "U32 row, U32 k") +
         writeInStages({formula.finish, names, {formula.sum}}, "U32 row, U32 column", "float sum",
                       /*byTeam=*/false);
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
  if (const auto *linear = std::get_if<LinearFormula>(&specialisation.code))
    text += writeFunctions(*linear);
  return text;
}

} // namespace mpk
