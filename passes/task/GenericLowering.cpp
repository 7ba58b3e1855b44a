#include "passes/task/GenericLowering.h"

#include "passes/graph/Formulas.h"
#include "passes/task/Choices.h"
#include "passes/task/LinearRaising.h"
#include "runtime/formula/Terms.h"
#include "runtime/formula/Text.h"
#include "runtime/formula/Walk.h"

namespace mpk {
namespace {

using namespace formula;

/// Each output is written by a kernel of its own.
void separateOutputs(TensorGraph &tensors) {
  std::set<uint32_t> taken;
  for (auto &[name, tensor] : tensors.outputs)
    if (const Shape &shape = tensors[tensor].shape;
        !tensors[tensor].formula || !taken.insert(tensor).second)
      tensor = tensors.define(name, shape, tensors.load(tensor, tensors.pool().axes(shape)));
}

class NetworkLowering {
public:
  NetworkLowering(graph::NetworkOp network, const CompileOptions &options)
      : tensors(graph::readNetwork(network)), builder(options, /*isNetwork=*/true),
        context(network.getContext()), options(options), mayRaise(!network->hasAttr(kNoLinears)) {}

  LocatedProgram run() {
    builder.startPlan(mlir::UnknownLoc::get(context), options.maxRows);
    separateOutputs(tensors);
    std::vector<FusedKernel> kernels = fuseKernels(tensors, /*keepsShapes=*/false);
    std::vector<KernelChoice> choices = chooseTasks(kernels);
    for (const FusedKernel &kernel : kernels)
      for (uint32_t operand : tensorsOf(kernel.formula))
        if (tensors[operand].source == Tensor::Source::Weight && !buffers.contains(operand) &&
            !matrices.contains(operand))
          add(operand, denseBuffer(tensors[operand], BufferKind::Weight));
    for (const auto &[tensor, matrix] : matrices)
      add(tensor, matrix);
    for (uint32_t tensor = 0; tensor < tensors.size(); ++tensor)
      if (tensors[tensor].source == Tensor::Source::Input)
        addPort(tensor, tensors[tensor].name, BufferKind::Input);
    for (const auto &[name, tensor] : tensors.outputs)
      addPort(tensor, name, BufferKind::Output);

    for (auto [kernel, choice] : llvm::zip_equal(kernels, choices))
      addKernel(
          builder, locationOf(kernel.tensor), tensors, kernel, choice,
          [&](uint32_t tensor) { return bufferOf(tensor); },
          [&](const std::string &name, Shape shape) {
            return addResult(kernel.tensor, name, std::move(shape));
          });
    builder.addOperator(mlir::UnknownLoc::get(context),
                        {builder.takeOperatorName("end"), "end", {}, {}}, {{0, 1}});
    return builder.result();
  }

private:
  /// A kernel whose matrix must be rearranged for the linear task is changed to read one of
  /// `matrices`.
  std::vector<KernelChoice> chooseTasks(std::vector<FusedKernel> &kernels) {
    auto linears = mayRaise ? RaisedLinear::findAll(tensors, kernels)
                            : std::vector<std::optional<RaisedLinear>>(kernels.size());
    CompileOptions forLinears = options;
    if (!suitsRing(kernels, linears, options))
      forLinears.tuning.set("ring_kib", 0);

    std::vector<KernelChoice> choices;
    llvm::StringMap<uint32_t> byName;
    for (auto [kernel, linear] : llvm::zip_equal(kernels, linears)) {
      choices.push_back(linear ? linear->tune(forLinears)
                               : tuneKernel(tensors, kernel, options, std::nullopt));
      std::optional<Buffer> copy = linear ? linear->rearranged() : std::nullopt;
      if (!copy)
        continue;
      const Buffer &matrix = *copy;
      auto [entry, isNew] = byName.try_emplace(matrix.name, tensors.size());
      if (isNew)
        matrices[tensors.add({matrix.name, Tensor::Source::Weight, matrix.type, matrix.shape})] =
            matrix;
      kernel = linear->kernelOver(entry->second);
    }
    return choices;
  }

  mlir::Location locationOf(uint32_t tensor) const {
    return mlir::NameLoc::get(mlir::StringAttr::get(context, tensors[tensor].name));
  }

  uint32_t add(uint32_t tensor, Buffer buffer) {
    return buffers[tensor] = builder.addBuffer(locationOf(tensor), std::move(buffer));
  }

  void addPort(uint32_t tensor, const std::string &name, BufferKind kind) {
    Buffer buffer = denseBuffer(tensors[tensor], kind);
    buffer.name = buffer.port = name;
    add(tensor, std::move(buffer));
  }

  uint32_t bufferOf(uint32_t tensor) {
    return buffers.contains(tensor)
               ? buffers[tensor]
               : add(tensor, denseBuffer(tensors[tensor], BufferKind::Constant));
  }

  uint32_t addResult(uint32_t tensor, const std::string &name, Shape shape) {
    if (!buffers.contains(tensor)) {
      Buffer buffer = denseBuffer(tensors[tensor], BufferKind::Scratch);
      buffer.name = name + ".output";
      add(tensor, std::move(buffer));
    }
    builder.buffer(buffers[tensor]).shape = std::move(shape);
    return buffers[tensor];
  }

  TensorGraph tensors;
  ProgramBuilder builder;
  mlir::MLIRContext *context;
  const CompileOptions &options;
  bool mayRaise;
  llvm::DenseMap<uint32_t, uint32_t> buffers;
  /// By their tensors. Stored weights bind by name, so these get their buffers after those.
  std::map<uint32_t, Buffer> matrices;
};

} // namespace

Buffer denseBuffer(const Tensor &tensor, BufferKind kind) {
  int64_t volume = std::max<int64_t>(tensor.volume(), 1);
  int64_t columns = tensor.volume() == 0 || tensor.shape.empty() ? 1 : tensor.shape.back();
  return {.name = tensor.name,
          .kind = kind,
          .type = tensor.type,
          .shape = {volume / columns, columns},
          .offset = std::nullopt,
          .dimensions = tensor.shape,
          .contents = tensor.contents};
}

void addKernel(ProgramBuilder &builder, mlir::Location location, const TensorGraph &tensors,
               const FusedKernel &kernel, KernelChoice choice,
               llvm::function_ref<uint32_t(uint32_t)> bufferOf,
               llvm::function_ref<uint32_t(const std::string &, Shape)> addResult) {
  const Program &program = builder.result().program;
  Pool &pool = tensors.pool();
  Operator op{builder.takeOperatorName(tensors[kernel.tensor].name),
              choice.kind,
              {},
              std::move(choice.parameters)};

  Expr place = flatten(pool, pool.axes(choice.axes), choice.axes);
  Expr body =
      replaceLoads(substituteAxes(kernel.formula, unflatten(place, kernel.shape)), [&](Expr load) {
        uint32_t index = bufferOf(load->number);
        Shape matrix = {program.buffers[index].rows(), program.buffers[index].columns()};
        Expr element = flatten(pool, load->operands, tensors[load->number].shape);
        return pool.load(index, load->type, matrix, unflatten(element, matrix));
      });
  std::vector<uint32_t> inputs = tensorsOf(body);
  for (uint32_t input : inputs)
    op.operands.emplace_back(fmt::format("input{}", op.operands.size()), input);
  op.parameters["formula"] = toText(body, inputs);
  int64_t columns = choice.axes.back();
  op.operands.emplace_back("output",
                           addResult(op.name, {volumeOf(choice.axes) / columns, columns}));
  builder.addOperator(location, std::move(op), choice.first, choice.second);
}

LocatedProgram lowerNetwork(graph::NetworkOp network, const CompileOptions &options) {
  return NetworkLowering(network, options).run();
}

} // namespace mpk
