#ifndef MPK_COMPILER_ONNX_INPUTS_H
#define MPK_COMPILER_ONNX_INPUTS_H

#include "compiler/Bindings.h"
#include "compiler/onnx/Import.h"

namespace mpk::onnx {

/// The inputs that have no initializer to fall back on.
std::vector<Port> requiredInputs(const Source &source);
bool hasOpenDimensions(const Source &source);

/// A value for each input that is required or bound. Throws BadInput if a dimension stays open, or
/// if the bindings do not fit.
std::map<std::string, Value> bindInputs(Builder &builder, const Source &source,
                                        const Bindings &bindings);

} // namespace mpk::onnx

#endif
