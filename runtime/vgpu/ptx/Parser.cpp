#include "runtime/vgpu/Fault.h"
#include "runtime/vgpu/ptx/Lexer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <string>

namespace mpk::vgpu::ptx {
namespace {

constexpr size_t kMaxTextBytes = 64 << 20;
constexpr int kMaxNesting = 256;
/// Each statement keeps a copy of its calls, so only the innermost are kept.
constexpr size_t kMaxInlinedCalls = 64;
constexpr U64 kMaxVariableBytes = 1 << 30;

/// What a whole module may have of one thing.
struct Allowance {
  std::string_view what;
  U64 most;
  U64 used = 0;

  void take(U64 count, int line) {
    if (count > most - used)
      refusePtx(line, "a module may have at most {} {}", most, what);
    used += count;
  }
};

std::optional<Space> variableSpace(std::string_view directive) {
  if (directive == ".global" || directive == ".const")
    return Space::Global;
  if (directive == ".shared")
    return Space::Shared;
  if (directive == ".local")
    return Space::Local;
  return std::nullopt;
}

class Parser : Lexer {
public:
  using Lexer::Lexer;

  Module parseModule() {
    parseHeader();
    while (!peek().empty()) {
      bool isExtern = accept(".extern");
      if (!accept(".visible"))
        accept(".weak");
      if (accept(".entry"))
        parseEntry();
      else if (accept(".file"))
        parseFile();
      else if (accept(".section") || accept(".func") || accept(".pragma"))
        skipDefinition(); // No instruction can reach these: there is no `call`.
      else if (variableSpace(peek()))
        parseVariable(module.variables, isExtern);
      else
        refuse("a kernel, a variable or debugging information");
    }
    return std::move(module);
  }

private:
  void parseHeader() {
    expect(".version");
    Operand version = takeLiteral();
    if (version.kind != Operand::Float64)
      refusePtx(line(), "the version must read like 9.0");
    module.version = int(std::lround(std::bit_cast<double>(version.value) * 10));
    expect(".target");
    if (!peek().starts_with("sm_"))
      refuse("a target such as sm_90");
    std::string target(take().substr(3));
    char *suffix = nullptr;
    module.arch = int(std::strtol(target.c_str(), &suffix, 10));
    module.archSuffix = *suffix;
    if (accept(","))
      expect("debug");
    expect(".address_size");
    expect("64");
  }

  void parseFile() {
    int index = int(takeInteger());
    if (!peek().starts_with('"'))
      refuse("a file name");
    std::string_view quoted = take();
    module.files[index] = quoted.substr(1, quoted.size() - 2);
    while (accept(","))
      takeInteger();
  }

  void skipDefinition() {
    for (int depth = 0;;) {
      if (peek().empty())
        refuse("the end of the definition");
      std::string_view token = take();
      depth += (token == "{") - (token == "}");
      if (depth == 0 && (token == "}" || token == ";"))
        return;
    }
  }

  Type takeType() {
    std::optional<Type> type = peek().starts_with('.') ? parseType(peek().substr(1)) : std::nullopt;
    if (!type)
      refuse("a scalar type");
    take();
    return *type;
  }

  template <typename Value>
  void declare(std::map<std::string_view, Value> &names, std::string_view name, Value value) {
    if (!names.emplace(name, std::move(value)).second)
      refusePtx(line(), "'{}' is declared twice", name);
  }

  Variable parseDeclarator(Space space) {
    Variable variable;
    variable.space = space;
    variable.line = line();
    U64 alignment = accept(".align") ? takeInteger() : 1;
    if (!std::has_single_bit(alignment) || alignment > kMaxVariableBytes)
      refusePtx(line(), "alignment {} is not a power of two that fits in memory", alignment);
    variable.type = takeType();
    if (variable.type == kPredicate)
      refusePtx(line(), "only a register can be a predicate");
    variable.bytes = variable.type.bits / 8;
    variable.alignment = std::max(alignment, variable.bytes);
    // What a pointer parameter points to changes nothing here.
    while (space == Space::Param && peek().starts_with('.'))
      if (take().ends_with(".align"))
        takeInteger();
    variable.name = takeName();
    while (accept("[")) {
      U64 extent = peek() == "]" ? 0 : takeInteger();
      if (extent != 0 && variable.bytes > kMaxVariableBytes / extent)
        refusePtx(line(), "'{}' is too large", variable.name);
      variable.bytes *= extent;
      expect("]");
    }
    return variable;
  }

  void parseVariable(std::map<std::string_view, Variable> &variables, bool isExtern) {
    Variable variable = parseDeclarator(*variableSpace(take()));
    variable.isExtern = isExtern;
    if (variable.space == Space::Global) {
      globals.take(1, line());
      globalBytes.take(variable.bytes, line());
    }
    if (variable.space == Space::Global && accept("=")) {
      bool isList = accept("{");
      do
        variable.initializer.push_back(parseInitialValue());
      while (isList && accept(","));
      if (isList)
        expect("}");
      U64 bytes = variable.initializer.size() * variable.type.bits / 8;
      if (variable.bytes != 0 && bytes > variable.bytes)
        refusePtx(line(), "'{}' has more initial values than elements", variable.name);
      variable.bytes = std::max(variable.bytes, bytes);
    }
    expect(";");
    declare(variables, variable.name, variable);
  }

  Operand parseInitialValue() {
    if (!accept("generic"))
      return parseScalar();
    expect("(");
    Operand address = parseScalar();
    expect(")");
    address.value += parseDisplacement();
    return address;
  }

  Dim3 parseExtents() {
    Dim3 extents = {U32(takeInteger()), 1, 1};
    for (int axis = 1; axis < 3 && accept(","); ++axis)
      extents[axis] = U32(takeInteger());
    return extents;
  }

  void parseEntry() {
    Entry &entry = module.entries.emplace_back();
    entry.name = takeName();
    if (accept("(") && !accept(")")) {
      do {
        expect(".param");
        entry.parameters.push_back(parseDeclarator(Space::Param));
      } while (accept(","));
      expect(")");
    }
    while (!accept("{")) {
      if (accept(".maxntid"))
        entry.bounds.maxThreads = volume(parseExtents());
      else if (accept(".reqntid"))
        entry.bounds.requiredThreads = parseExtents();
      else if (accept(".minnctapersm"))
        entry.bounds.minBlocksPerSm = U32(takeInteger());
      else if (accept(".maxnreg"))
        entry.bounds.maxRegisters = U32(takeInteger());
      else
        refuse("launch bounds or the kernel's body");
    }
    source = {};
    inlinedAt = {};
    parseBody(entry);
  }

  void parseBody(Entry &entry) {
    entry.scopes.emplace_back();
    for (int scope = 0, depth = 1; scope >= 0;) {
      lines.take(1, nextLine());
      if (accept("{")) {
        if (++depth > kMaxNesting)
          refusePtx(line(), "braces nest more than {} deep", kMaxNesting);
        entry.scopes.emplace_back().parent = scope;
        scope = int(entry.scopes.size()) - 1;
      } else if (accept("}")) {
        --depth;
        scope = entry.scopes[scope].parent;
      } else if (accept(".loc")) {
        parseLocation();
      } else if (accept(".pragma")) {
        skipDefinition();
      } else if (peek() == ".reg" || peek().starts_with(".reg.")) {
        parseRegisters(entry, entry.scopes[scope]);
      } else if (variableSpace(peek())) {
        parseVariable(entry.scopes[scope].variables, false);
      } else if (accept(".param")) {
        refusePtx(line(), "the virtual GPU has no calls; inline the function");
      } else {
        parseStatement(entry, scope);
      }
    }
  }

  SourceLine parseSourceLine() {
    SourceLine place{int(takeInteger()), int(takeInteger())};
    // The column at which a call is named is not always one that was declared.
    takeInteger();
    return place;
  }

  void parseLocation() {
    source = parseSourceLine();
    inlinedAt.clear();
    if (!accept(","))
      return void(callers.erase(source));
    expect("function_name");
    take();
    parseDisplacement();
    expect(",");
    expect("inlined_at");
    SourceLine call = parseSourceLine();
    inlinedAt = callers[call];
    inlinedAt.insert(inlinedAt.begin(), call);
    inlinedAt.resize(std::min(inlinedAt.size(), kMaxInlinedCalls));
    callers[source] = inlinedAt;
  }

  void parseRegisters(Entry &entry, Scope &scope) {
    std::string_view directive = take();
    std::optional<Type> type = directive == ".reg" ? takeType() : parseType(directive.substr(5));
    if (!type)
      refusePtx(line(), "'{}' declares no scalar type", directive);
    do {
      std::string_view name = takeName();
      bool isRange = accept("<");
      U64 count = isRange ? takeInteger() : 1;
      if (isRange)
        expect(">");
      registers.take(count, line());
      declare(isRange ? scope.registerRanges : scope.registers, name,
              {*type, entry.registerCount, U32(count)});
      entry.registerCount += count;
    } while (accept(","));
    expect(";");
  }

  void parseLabel(std::string_view name, Scope &scope, size_t statement) {
    if (!accept(".branchtargets"))
      return declare(scope.labels, name, statement);
    std::vector<std::string_view> targets;
    do
      targets.push_back(takeName());
    while (accept(","));
    expect(";");
    declare(scope.branchTargets, name, std::move(targets));
  }

  void parseStatement(Entry &entry, int scope) {
    Statement statement{{}, {}, {}, scope, nextLine(), source, inlinedAt};
    if (accept("@"))
      statement.guard = parseScalar();
    statement.opcode = takeName();
    if (!statement.guard && accept(":"))
      return parseLabel(statement.opcode, entry.scopes[scope], entry.statements.size());
    if (peek() != ";") {
      do
        statement.operands.push_back(parseOperand());
      while (accept(","));
    }
    expect(";");
    entry.statements.push_back(std::move(statement));
  }

  U64 parseDisplacement() { return accept("+") || peek() == "-" ? takeInteger() : 0; }

  Operand parseScalar() {
    if (atNumber())
      return takeLiteral();
    Operand operand;
    operand.isNegated = accept("!");
    operand.name = takeName();
    operand.value = parseDisplacement();
    return operand;
  }

  /// What follows an opening brace.
  std::vector<Operand> parseElements() {
    std::vector<Operand> elements;
    do
      elements.push_back(parseScalar());
    while (accept(","));
    expect("}");
    return elements;
  }

  Operand parseOperand() {
    Operand operand;
    if (accept("[")) {
      operand = parseScalar();
      operand.kind = Operand::Address;
      if (accept(",")) {
        expect("{");
        operand.elements = parseElements();
      }
      expect("]");
    } else if (accept("{")) {
      operand.kind = Operand::Vector;
      operand.elements = parseElements();
    } else if (Operand first = parseScalar(); accept("|")) {
      operand.kind = Operand::Pair;
      operand.elements = {first, parseScalar()};
    } else {
      return first;
    }
    return operand;
  }

  Module module;
  Allowance lines{"statements, directives and braces", 1 << 21};
  Allowance registers{"registers", 1 << 20};
  /// Template libraries declare thousands that no kernel uses.
  Allowance globals{"global variables", 1 << 18};
  Allowance globalBytes{"bytes of global variables", kMaxVariableBytes};
  SourceLine source;
  std::vector<SourceLine> inlinedAt;
  /// What each place was last inlined through: `.loc` names only the nearest call.
  std::map<SourceLine, std::vector<SourceLine>> callers;
};

} // namespace

Module parse(std::string_view text) {
  if (text.size() > kMaxTextBytes)
    refusePtx(1, "the text has {} bytes; the limit is {}", text.size(), kMaxTextBytes);
  return Parser(text).parseModule();
}

} // namespace mpk::vgpu::ptx
