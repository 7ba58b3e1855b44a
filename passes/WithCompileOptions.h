#ifndef MPK_PASSES_WITHCOMPILEOPTIONS_H
#define MPK_PASSES_WITHCOMPILEOPTIONS_H

#include "runtime/program/OptionTable.h"

#include <mlir/Pass/Pass.h>

#include <deque>

namespace mpk {

/// The base of a pass that takes the compile options, named as mpkc's flags are:
/// `struct Tile : WithCompileOptions<impl::TileBase<Tile>>`.
template <typename Base>
class WithCompileOptions : public Base {
public:
  /// A pipeline's text overrules these.
  explicit WithCompileOptions(CompileOptions options = {}) : preset(std::move(options)) {
    declare();
  }
  /// MLIR copies the values of a pass's options itself.
  WithCompileOptions(const WithCompileOptions &other) : Base(other), preset(other.preset) {
    declare();
  }

protected:
  /// They are not resolved. Throws BadInput for a wrong value.
  CompileOptions compileOptions(bool isNetwork) const {
    GivenOptions given;
    for (const Declared<bool> &flag : flags)
      given.set(flag.row, flag.value.getValue() ? "true" : "false");
    for (const Declared<std::string> &text : texts)
      // A count of 0 asks for the default.
      if (!text.value.empty() &&
          (text.row.kind != OptionKind::Count || text.value.getValue() != "0"))
        given.set(text.row, text.value.getValue());
    return given.over(preset, isNetwork);
  }

private:
  template <typename Value>
  struct Declared {
    Declared(mlir::Pass &pass, const mpk::Option &row)
        : row(row), name(row.flag().substr(2)), value(pass, name, llvm::cl::desc(row.help)) {}

    const mpk::Option &row;
    /// MLIR keeps a view of it.
    std::string name;
    mlir::Pass::Option<Value> value;
  };

  void declare() {
    for (const mpk::Option &row : allOptions())
      if (row.kind == OptionKind::Flag)
        flags.emplace_back(*this, row);
      else
        texts.emplace_back(*this, row);
  }

  CompileOptions preset;
  std::deque<Declared<bool>> flags;
  std::deque<Declared<std::string>> texts;
};

} // namespace mpk

#endif
