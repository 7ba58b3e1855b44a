#ifndef MPK_RUNTIME_TASKS_OPERATION_H
#define MPK_RUNTIME_TASKS_OPERATION_H

#include "runtime/device/Abi.h"
#include "runtime/program/Program.h"
#include "runtime/support/Error.h"
#include "runtime/tasks/Ring.h"

#include <set>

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

/// A user's device function. Its name is a C identifier.
struct CustomFunction {
  enum class Language { Cuda, Nvvm };

  static constexpr std::string_view kNameLetters =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
  static bool isName(std::string_view text);

  std::string name;
  Language language = Language::Cuda;
  std::string source;

  bool operator==(const CustomFunction &) const = default;
};

/// An instance of a template in runtime/device/tasks.
struct Specialisation {
  struct TypeName {
    std::string text;
    bool operator==(const TypeName &) const = default;
  };
  using Value = std::variant<TypeName, int64_t, bool, float>;

  std::string header;
  std::string task;
  /// The members of the template's Config.
  std::vector<std::pair<std::string, Value>> config;
  /// What the Config's `call` runs, if it has one.
  std::optional<CustomFunction> function = std::nullopt;
  /// Further members of the Config, as CUDA source.
  std::string members = {};

  bool operator==(const Specialisation &) const = default;
};

/// An operator that has been checked against its kind. This is all that the host knows of a task
/// template, so the compiler, the verifier and the loader agree on it. It refers to its program's
/// buffers and operators, which must stay in place.
class Operation {
public:
  struct Subject {
    const Program &program;
    const Operator &op;
  };

  /// Throws BadInput for an unknown kind, and for operands or parameters that do not suit it.
  static std::unique_ptr<Operation> create(const Program &program, const Operator &op);
  virtual ~Operation() = default;

  /// The tile that covers the whole operator.
  virtual Tile extent() const = 0;
  /// Whether a task must take exactly one index along `axis`.
  virtual bool takesOneIndex(int /*axis*/) const { return false; }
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
  virtual Specialisation specialise() const = 0;

  /// The buffer in each place of the task's descriptor.
  const auto &slots() const { return buffersBySlot; }

protected:
  /// A buffer in a role, or none.
  struct Operand {
    const Buffer *buffer = nullptr;
    uint32_t index = 0;
    std::string_view role;

    explicit operator bool() const { return buffer != nullptr; }
    const Buffer *operator->() const { return buffer; }
  };

  enum class Need { Required, Optional };

  /// Collects accesses, and passes over operands that are absent.
  struct AccessList : std::vector<Access> {
    void read(const Operand &operand);
    void read(const Operand &operand, Range rows, Range columns);
    void write(const Operand &operand, Range rows, Range columns);
  };

  explicit Operation(Subject subject) : program(subject.program), op(subject.op) {}

  // A constructor takes every operand and parameter through these. What is left over is refused.
  Operand take(unsigned slot, std::string_view role, Need need, std::vector<BufferKind> kinds);
  Operand takeWeight(unsigned slot, std::string_view role, Need need = Need::Required);
  /// A weight that may be packed, which nothing else takes.
  Operand takeMatrix(unsigned slot, std::string_view role, Need need = Need::Required);
  /// A float32 scratch buffer with a row for each of a step's.
  Operand takeRows(unsigned slot, std::string_view role, Need need = Need::Required);
  /// Scratch rows of any floating-point type.
  Operand takeNarrowableRows(unsigned slot, std::string_view role);
  /// The same, or an output, which has a row for each that the step asks for.
  Operand takeResult(unsigned slot);
  int64_t takeInteger(const std::string &name, int64_t least, int64_t most);
  int64_t takePowerOfTwo(const std::string &name, int64_t least, int64_t most);
  /// 1, or else 0 or absent.
  bool takeFlag(const std::string &name);
  float takeReal(const std::string &name);
  const std::string &takeString(const std::string &name);
  /// The device type of the optional `activation` parameter.
  Specialisation::TypeName takeActivation();
  /// That of a soft cap whose bound is the parameter `cap`.
  Specialisation::TypeName takeSoftCap();

  static void expectShape(const Operand &operand, const std::vector<int64_t> &shape);
  static void expectType(const Operand &operand, ElementType type);
  static Specialisation::TypeName typeOf(ElementType type);
  static Specialisation::TypeName typeOf(const Operand &operand);
  static Specialisation::TypeName typeOfGain(const Operand &weight, bool hasUnitOffset);

  static Specialisation::TypeName typeOf(const std::optional<RingLayout> &ring) {
    return {ringTypeName(ring)};
  }

  Range allRows() const { return {0, program.options.maxRows}; }

  const Program &program;
  const Operator &op;

private:
  template <typename T>
  const T &takeParameter(const std::string &name, std::string_view what);
  Operand takeAny(unsigned slot, std::string_view role, Need need, std::vector<BufferKind> kinds);
  Operand checkRows(Operand operand) const;
  void refuseLeftovers() const;

  std::array<std::optional<uint32_t>, device::kMaxOperands> buffersBySlot;
  std::set<std::string, std::less<>> takenOperands;
  std::set<std::string> takenParameters;
};

} // namespace mpk

#endif
