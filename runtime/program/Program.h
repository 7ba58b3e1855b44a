#ifndef MPK_RUNTIME_PROGRAM_PROGRAM_H
#define MPK_RUNTIME_PROGRAM_PROGRAM_H

#include "runtime/formats/ElementType.h"
#include "runtime/formats/Shape.h"
#include "runtime/program/CompileOptions.h"
#include "runtime/program/RotaryTable.h"
#include "runtime/quant/Packing.h"
#include "runtime/verify/Schedule.h"

#include <array>
#include <map>
#include <set>
#include <variant>

namespace mpk {

struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool overlaps(Range other) const { return begin < other.end && other.begin < end; }
  Range operator*(int64_t unit) const { return {begin * unit, end * unit}; }
};

/// A task's part of its operator. The operator's kind says what the two ranges count.
using Tile = std::array<Range, 2>;

enum class BufferKind { Weight, Rotary, Cache, Scratch, Output, Input, Constant, Inbox };

/// How a weight is made from stored ones as it is loaded.
struct Derivation {
  struct Source {
    std::string name;
    ElementType type;
    Shape shape;
  };

  /// Without one, the weight has the rows of each source in turn.
  std::string formula;
  std::vector<Source> sources;
  /// If they are quantised, each matrix is several of the sources. A vector of i32 is then made of
  /// its columns' order.
  std::optional<quant::StoredFormat> format = std::nullopt;
  /// Empty, or the rows that are taken of a quantised matrix, as [first, run, every].
  std::vector<int64_t> selection = {};

  size_t sourcesPerMatrix() const { return format ? format->tensorCount() : 1; }
  /// The row of a quantised matrix that gives one of the weight's.
  int64_t storedRow(int64_t row) const {
    return selection.empty()
               ? row
               : selection[0] + row / selection[1] * selection[2] + row % selection[1];
  }
};

/// The part of a weight that each GPU has. Zeros fill what its range leaves of the buffer.
struct Share {
  int64_t axis = 0;
  /// The axis is so many blocks, such as experts, which are all cut alike.
  int64_t blocks = 1;
  /// The extent of one block in the whole weight.
  int64_t whole = 0;
  /// The begin and the end of each GPU's range.
  std::vector<int64_t> bounds;

  Range of(int64_t gpu) const { return {bounds[2 * gpu], bounds[2 * gpu + 1]}; }
  /// For a share of columns: the packing in which every range starts at the edge of a scale.
  quant::Packing narrowed(quant::Packing packing) const;

  /// The members in a row, as the IR and artifacts have them. Reading throws BadInput.
  std::vector<int64_t> toList() const;
  static Share ofList(std::span<const int64_t> list);
};

/// The port of the output head's input.
constexpr const char *kHiddenStates = "hidden_states";

/// Where the compiler chooses offsets, so that no cache line holds two buffers.
constexpr int64_t kScratchAlignment = 128;

struct Buffer {
  std::string name;
  BufferKind kind = BufferKind::Scratch;
  ElementType type = ElementType::F32;
  /// One or two dimensions. For a cache, those of one position: heads by head size.
  std::vector<int64_t> shape;
  /// Where a scratch buffer lies in the arena. Inboxes have offsets beyond it.
  std::optional<int64_t> offset;
  /// Empty unless it is one.
  RotaryTable rotary = {};
  /// The tensor that it holds densely, if it is one, and of which `shape` is only a view.
  std::optional<Shape> dimensions = std::nullopt;
  /// The name by which a launch gives its address: a network's input or output, or an output of a
  /// decoder other than its logits and token.
  std::string port = {};
  /// A constant's bytes.
  std::string contents = {};
  std::optional<Derivation> derivation = std::nullopt;
  /// For a matrix that is quantised on the device. Its type is then that of what it is made from.
  std::optional<quant::Packing> packing = std::nullopt;
  std::optional<Share> share = std::nullopt;
  /// The caches of one group share a block table.
  int64_t cacheGroup = 0;

  /// The weight that it is a share of, or else itself.
  Buffer whole() const;
  bool hasShareOfColumns() const { return share && share->axis + 1 == std::ssize(shape); }
  /// Whether it holds nothing as a step starts, and needs an offset.
  bool isPlanned() const { return kind == BufferKind::Scratch || kind == BufferKind::Inbox; }
  /// The shape by which it is bound.
  const Shape &boundShape() const { return dimensions ? *dimensions : shape; }
  /// An empty tensor's `shape` is of one element, which nothing touches.
  bool isEmpty() const { return dimensions && checkedVolume(*dimensions) == 0; }
  bool isPort() const { return !port.empty(); }
  int64_t rows() const { return shape.size() == 2 ? shape.front() : 1; }
  int64_t columns() const { return shape.back(); }
  int64_t rowBytes() const {
    return packing ? packing->rowBytes(columns()) : columns() * bytesOf(type);
  }
  /// The bytes of a row that hold some columns. Those of a packed row have no place of their own.
  Range bytesOfColumns(Range range) const {
    return packing ? Range{0, rowBytes()} : range * bytesOf(type);
  }
  /// Rows are padded so that tasks can load 16 bytes at a time. Outputs and tensors are dense.
  int64_t pitch() const;
  int64_t bytes() const { return rows() * pitch(); }
};

using Parameter = std::variant<int64_t, double, std::string>;

/// A kind of task, applied to buffers.
struct Operator {
  std::string name;
  std::string kind;
  /// From role to buffer.
  std::vector<std::pair<std::string, uint32_t>> operands;
  std::map<std::string, Parameter> parameters;

  std::optional<uint32_t> operand(std::string_view role) const;
  /// A parameter that it is known to have.
  int64_t integer(const std::string &key) const { return std::get<int64_t>(parameters.at(key)); }
};

struct Task {
  uint32_t source = 0;
  Tile tile;
  std::optional<uint32_t> worker;
  std::vector<Schedule::Wait> waits;
  std::vector<uint32_t> signals;
};

/// One way to run a step, over its program's buffers. Steps never overlap, so each plan is proved
/// apart from the others.
struct Plan {
  /// The most that one of its steps has.
  int64_t rows = 0;
  std::vector<Operator> operators = {};
  std::vector<std::string> events = {};
  /// Those that count the signals of all GPUs.
  std::set<uint32_t> systemEvents = {};
  std::vector<Task> tasks = {};
  /// A task that has no work in a step keeps its waits, because the schedule relies on them.
  bool idleTasksWait = false;
  /// It runs the steps of prompts, however few their rows. The others are *decode* plans.
  bool isPrompt = false;

  /// The tasks that signal each event, in order.
  std::vector<std::vector<uint32_t>> signallers() const;
  /// The operator's name, `#`, and the rank of the task's tile. Reordering does not change it.
  std::vector<std::string> taskNames() const;
  /// Throws BadInput if there is none, or several.
  const Operator &candidatesOperator() const;
};

/// A compiled model: the task dialect without MLIR. ir/task/Task.td gives the invariants.
struct Program {
  CompileOptions options;
  std::vector<Buffer> buffers;
  /// The first is the *main* plan, for `options.maxRows`. Each further decode plan has fewer rows
  /// than the one before it. The last may be a prompt plan.
  std::vector<Plan> plans;
  /// The workers that the tiles were cut for, if a schedule has since changed their number.
  std::optional<int64_t> tiledFor;
  /// It computes tensors from tensors, with no rows, cache or tokens.
  bool isNetwork = false;

  const Plan &mainPlan() const { return plans.front(); }
  Plan &mainPlan() { return plans.front(); }
  /// Null if prompts take the decode plans.
  const Plan *promptPlan() const { return plans.back().isPrompt ? &plans.back() : nullptr; }
  std::span<const Plan> decodePlans() const {
    return std::span(plans).first(plans.size() - plans.back().isPrompt);
  }
  /// The most that a step of a prompt has.
  int64_t promptRows() const { return promptPlan() ? promptPlan()->rows : options.maxRows; }
  /// For each buffer, whether it is scratch or an inbox that only the prompt plan uses.
  std::vector<bool> promptBuffers() const;
  /// The index of the last decode plan that has room for a step of so many rows.
  uint32_t planIndexFor(int64_t rows) const;
  uint32_t planIndexFor(int64_t rows, bool isPrompt) const {
    return isPrompt && promptPlan() ? plans.size() - 1 : planIndexFor(rows);
  }
  const Plan &planFor(int64_t rows) const { return plans[planIndexFor(rows)]; }

  /// The buffers that are ports, in the order of a launch's addresses.
  std::vector<uint32_t> ports() const;
  /// The offsets that the buffers of one kind cover.
  Range spanOf(BufferKind kind) const;
  /// The same for those that one plan uses.
  Range spanOf(BufferKind kind, const Plan &plan) const;
  int64_t arenaBytes() const { return spanOf(BufferKind::Scratch).end; }
  int64_t bytesOfKind(BufferKind kind) const;

  bool choosesTokens() const { return !isNetwork && !options.hiddenStates; }
  /// The rows of the smallest embedding table.
  int64_t tokenLimit() const;
  /// The lengths beyond which a sequence takes another variant of some rotary table.
  std::set<int64_t> variantLimits() const;

  // How a step gives its logits and tokens. These throw BadInput if there is none, or several.
  uint32_t logitsBuffer() const;
  uint32_t tokenBuffer() const;
  int64_t logitsWidth() const { return buffers[logitsBuffer()].columns(); }
};

/// Throws BadInput unless every embedding of the program has a row for each token.
void checkTokenIds(const Program &program, std::span<const int32_t> tokens);

} // namespace mpk

#endif
