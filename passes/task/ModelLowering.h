#ifndef MPK_PASSES_TASK_MODELLOWERING_H
#define MPK_PASSES_TASK_MODELLOWERING_H

#include "passes/task/DecoderWeights.h"
#include "runtime/tasks/Matrix.h"

namespace mpk {

/// The program that a model's ops are being lowered into, and what their lowerings share. Each
/// starts an operator, adds its operands and its result, and then adds it with its tiles.
class ModelLowering {
public:
  /// Each role with its value. One that is null is left out.
  using Roles = std::initializer_list<std::pair<const char *, mlir::Value>>;

  /// Adds the buffers of the weights.
  ModelLowering(graph::ModelOp model, const CompileOptions &options);

  /// The ops are lowered once for each plan.
  void startPlan(int64_t rows, bool isPrompt);
  /// Of the plan that is being lowered.
  int64_t rows() const { return builder.plan().rows; }
  bool isPrompt() const { return builder.plan().isPrompt; }
  /// The buffers of decode have room for any decode plan's rows.
  int64_t bufferRows(bool areOutputs = false) const {
    return isPrompt() && !areOutputs ? rows() : options.maxRows;
  }
  /// The tasks that share a prompt's rows of a value.
  int64_t teamFor(mlir::Value value) const;

  const Program &program() const { return builder.result().program; }
  uint32_t bufferOf(mlir::Value value) const { return buffers.at(value); }

  Operator start(const std::string &name, const char *kind, Roles roles);
  /// With a new buffer, which it returns.
  uint32_t addOperand(Operator &op, const char *role, BufferKind kind, ElementType type,
                      const Shape &shape);
  /// Makes the buffer of `value`, as the operand `output`.
  void addResult(Operator &op, mlir::Value value, ElementType type = ElementType::F32);
  /// With one task for each pair of ranges.
  void addOperator(Operator op, const std::vector<Range> &first,
                   const std::vector<Range> &second = {{0, 1}}) {
    builder.addOperator(location, std::move(op), first, second);
  }

  /// For a kind that only maps the columns of `value`. A prompt's tasks take rows instead.
  void addMapping(Operator op, mlir::Value value, const std::vector<Range> &decodeColumns);
  void addTeam(Operator op, int64_t members);

  MatrixFormat formatOf(mlir::OpOperand &matrix) const;
  /// For the activations that multiply a matrix.
  ElementType narrowestTypeFor(mlir::OpOperand &matrix) const;
  /// A value that every user would round to bf16 is stored so. In f16 it could overflow.
  ElementType narrowestTypeFor(mlir::Value value) const;
  /// The most positions that a row sees.
  int64_t windowOf(graph::AttentionOp attention) const;
  /// Whether it is one GPU's columns of the logits.
  bool isShareOfLogits(mlir::Value value) const;
  /// Whether it computes the logits, and so works on a step's outputs.
  bool isHead(graph::LinearOp linear) const;

  const CompileOptions &options;
  /// Those that the outputs depend on, in order.
  const std::vector<mlir::Operation *> ops;
  const mlir::Value logits;
  const int64_t modelContext;
  /// That of the op being lowered.
  mlir::Location location;
  ProgramBuilder builder;
  llvm::DenseMap<mlir::Value, uint32_t> buffers;
  const DecoderWeights weights;

  llvm::DenseMap<std::pair<mlir::Attribute, int64_t>, uint32_t> rotaryTables;
  int attentionCount = 0;
  /// The prompt plan's operators that stage rows, by what they were before they had results.
  std::vector<std::pair<Operator, Operator>> stagings;

private:
  /// Whether it is the logits and nothing else needs it, so that a step's outputs are enough of it.
  bool isOnlyLogits(mlir::Value value) const;
  bool gathersLogits(mlir::Value value) const;
};

/// Throws BadInput if it has no caches yet.
ElementType cacheTypeOf(graph::AttentionOp attention);

// These add a parameter, unless it is absent or not set.
void addReal(Operator &op, const char *name, mlir::FloatAttr value);
void addFlag(Operator &op, const char *name, bool isSet);

/// For an operator: the name of its weight's module.
std::string nameAfter(mlir::Value weight);

} // namespace mpk

#endif
