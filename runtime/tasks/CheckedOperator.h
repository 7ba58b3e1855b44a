#ifndef MPK_RUNTIME_TASKS_CHECKEDOPERATOR_H
#define MPK_RUNTIME_TASKS_CHECKEDOPERATOR_H

#include "runtime/device/Abi.h"
#include "runtime/tasks/Arguments.h"
#include "runtime/tasks/Ring.h"
#include "runtime/tasks/Specialisation.h"

namespace mpk {

/// A rectangle of a buffer's elements. In a cache, rows are heads and columns are splits.
struct Access {
  uint32_t buffer = 0;
  Range rows;
  Range columns;
  bool writes = false;
};

/// What a task needs of a weight that it did not lay out itself. Each asks more than the one
/// before.
enum class WeightLayout { Any, DenseRows, AlignedRows };

/// The only one that has `wgmma`.
constexpr int64_t kWarpgroupArch = 90;

/// The plans that a kind of task can be in.
enum class PlanKinds { All, Decode, Prompt };

/// For each buffer, the operator of each of its uses in one plan.
using BufferUsers = std::vector<std::vector<uint32_t>>;

/// An operator that has been checked against its kind. This is all that the host knows of a task
/// template, so the compiler, the verifier and the loader agree on it. It refers to its program's
/// buffers and operators, which must stay in place.
class CheckedOperator {
public:
  struct Subject {
    const Program &program;
    const Plan &plan;
    const Operator &op;
    const BufferUsers &users;
  };

  static constexpr bool kSuitsNetworks = false;
  static constexpr PlanKinds kPlanKinds = PlanKinds::All;

  /// Throws BadInput for an unknown kind, and for operands or parameters that do not suit it.
  static std::unique_ptr<CheckedOperator> create(Subject subject);
  virtual ~CheckedOperator() = default;

  /// The tile that covers the whole operator.
  virtual Tile extent() const = 0;
  /// Whether a task must take exactly one index along `axis`.
  virtual bool takesOneIndex(int /*axis*/) const { return false; }
  /// The axis of its tiles that counts a step's rows, if one does. In a decode plan it then has an
  /// `output`. In the prompt plan a tile takes the part of the step that it has of the plan's rows.
  virtual std::optional<int> rowAxis() const { return std::nullopt; }
  /// What the descriptor has in place of the tile, if the tasks deal out the work as they run.
  virtual std::optional<device::TeamWork> teamWork(const Tile & /*tile*/) const {
    return std::nullopt;
  }
  /// Whether the step's rows decide which part of its operator's result a task writes.
  bool isTeam() const { return plan.isPrompt && (rowAxis() || teamWork({})); }
  /// No less than a task touches, in any step.
  virtual std::vector<Access> accesses(const Tile &tile) const = 0;
  /// A task does nothing but signal in steps whose last position is below this.
  virtual int64_t activeFrom(const Tile & /*tile*/) const { return 0; }
  /// What a task reads of weights and caches for one row at `position`.
  virtual int64_t streamedBytes(const Tile &tile, int64_t position) const;
  /// The column of its caches' regions that holds a position.
  virtual int64_t cacheColumn(int64_t /*position*/) const { return 0; }
  /// Whether a task is best run by the worker that made its input, which then need not signal.
  virtual bool staysWithInput() const { return false; }
  virtual int64_t sharedBytes() const { return 0; }
  virtual WeightLayout layoutOf(unsigned /*slot*/) const { return WeightLayout::DenseRows; }
  /// The ring that it takes its weights from, if it does.
  virtual std::optional<RingLayout> ring() const { return std::nullopt; }
  /// Whether its shared memory starts in the ring's slots, which the prompt plan does not fill.
  virtual bool liesOverRing() const { return false; }
  /// Whether tensor copies bring the operand, so that it needs tensor maps.
  virtual bool takesTensorMaps(unsigned /*slot*/) const { return false; }
  /// Whether it is for `wgmma`, which only sm_90 has.
  virtual bool usesWarpgroups() const { return false; }
  virtual Specialisation specialise() const = 0;

  // These throw BadInput, unless the operand is absent.
  static void expectShape(const Operand &operand, const std::vector<int64_t> &shape);
  static void expectType(const Operand &operand, ElementType type);

  const Signature &signature() const { return *kindsSignature; }
  /// The buffer in each slot of the task's descriptor.
  const auto &slots() const { return buffersBySlot; }

protected:
  /// Collects accesses, and passes over operands that are absent.
  struct AccessList : std::vector<Access> {
    void read(const Operand &operand);
    void read(const Operand &operand, Range rows, Range columns);
    void write(const Operand &operand);
    void write(const Operand &operand, Range rows, Range columns);
  };

  explicit CheckedOperator(Subject subject)
      : program(subject.program), plan(subject.plan), op(subject.op) {}

  // For an optional argument that the others leave no use for.
  void refuse(const Operand &operand) const;
  template <typename T>
  void refuse(const OptionalParameter<T> &parameter) const {
    if (parameter)
      throw BadInput("this {} has no use for a parameter '{}'", op.kind, parameter.name);
  }
  /// Its value if `isNeeded`. Otherwise it must be absent, and this gives `unused`.
  template <typename T>
  T neededIf(bool isNeeded, const OptionalParameter<T> &parameter, T unused = {}) const {
    if (!isNeeded)
      refuse(parameter);
    return isNeeded ? parameter.needed() : unused;
  }

  Specialisation::TypeName typeOfActivation(std::optional<std::string_view> activation,
                                            const OptionalParameter<float> &cap) const;
  /// For a kind whose activation may be `scale`.
  Specialisation::TypeName typeOfActivation(std::optional<std::string_view> activation,
                                            const OptionalParameter<float> &cap,
                                            const OptionalParameter<float> &scale) const;
  static void checkOrder(const Operand &order);
  static Specialisation::TypeName typeOf(ElementType type);
  static Specialisation::TypeName typeOf(const Operand &operand);
  static Specialisation::TypeName typeOfGain(const Operand &weight, bool hasUnitOffset);

  static Specialisation::TypeName typeOf(const std::optional<RingLayout> &ring) {
    return {ringTypeName(ring)};
  }

  /// Those of a step's buffers. A step never has more outputs than a decode step has rows.
  Range allRows(bool areOutputs = false) const {
    return {0, plan.isPrompt && !areOutputs ? plan.rows : program.options.maxRows};
  }
  /// For a kind whose tiles are columns of all rows, but in the prompt plan also some rows.
  Tile extentOfColumns(int64_t columns) const {
    return {{{0, columns}, rowAxis() ? allRows() : Range{0, 1}}};
  }

  const Program &program;
  const Plan &plan;
  const Operator &op;

private:
  const Signature *kindsSignature = nullptr;
  std::array<std::optional<uint32_t>, device::kMaxOperands> buffersBySlot;
};

/// The base of a kind of task, which has the members of its description as its own.
template <typename KindsArguments>
class CheckedOperatorOf : public CheckedOperator, protected KindsArguments {
public:
  using Description = KindsArguments;

  explicit CheckedOperatorOf(Subject subject)
      : CheckedOperator(subject), KindsArguments(subject.program, subject.op) {}
};

} // namespace mpk

#endif
