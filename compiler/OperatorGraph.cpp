#include "compiler/OperatorGraph.h"

#include "compiler/decoder/Recognition.h"
#include "compiler/onnx/Inputs.h"
#include "ir/graph/GraphBuilder.h"
#include "passes/graph/Formulas.h"

namespace mpk {
namespace {

mlir::OwningOpRef<mlir::ModuleOp>
importNetwork(mlir::MLIRContext &context, const onnx::Source &source, const Bindings &bindings) {
  onnx::Builder builder;
  onnx::addOutputs(builder, source,
                   onnx::importGraph(builder, source, onnx::bindInputs(builder, source, bindings)));
  mlir::OwningOpRef<mlir::ModuleOp> module = graph::createNetwork(context, builder.tensors);
  if (std::optional<std::string> error = graph::findError(*module))
    throw BadInput("{}: {}", source.origin, *error);
  return module;
}

} // namespace

mlir::OwningOpRef<mlir::ModuleOp> importOperatorGraph(mlir::MLIRContext &context,
                                                      const onnx::Source &source,
                                                      const ImportOptions &options) {
  onnx::checkSupport(source);
  if (options.form == ModelForm::Network ||
      (options.form == ModelForm::Either &&
       (!options.bindings.empty() || !decoder::takesPast(source))))
    return importNetwork(context, source, options.bindings);
  try {
    return decoder::recognise(context, source, std::min(options.context, graph::kMaxExtent),
                              options.isContextChosen);
  } catch (const BadInput &error) {
    throw BadInput("{}: it cannot generate, since it is not recognised as a decoder: {}\nTo run it "
                   "on tensors, give each --input{}",
                   source.origin, error.what(),
                   onnx::hasOpenDimensions(source)
                       ? "; to compile it for that, fix its dimensions with --shape"
                       : "");
  }
}

} // namespace mpk
