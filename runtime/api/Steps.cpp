#include "runtime/api/Steps.h"

#include "runtime/api/Calls.h"

#include <algorithm>
#include <fmt/format.h>

namespace mpk::api {

static_assert(sizeof(mpk_sampling) == sizeof(device::Sampling) &&
              offsetof(mpk_sampling, top_p) == offsetof(device::Sampling, topP) &&
              offsetof(mpk_sampling, top_k) == offsetof(device::Sampling, topK) &&
              offsetof(mpk_sampling, seed) == offsetof(device::Sampling, seed));

CallerLaunch::CallerLaunch(const BoundModel &model)
    : model(model), launch(model.instance.launchParams()) {
  model.requireDecoder();
  launch.source = device::StepSource::Caller;
  caller.tokenLimit = model.program().tokenLimit();
  caller.positionLimit = model.instance.positions();
}

CallerLaunch::CallerLaunch(const BoundModel &model, const mpk_step &step) : CallerLaunch(model) {
  if (!step.token_ids == !step.embeddings)
    throw BadInput("a step needs token_ids or embeddings, and not both");
  if (step.is_prompt != 0)
    markAsPrompt();
  if (step.token_ids) {
    Tensor tokens(*step.token_ids, "token_ids");
    tokens.expectIntegers(1, INT64_MAX);
    checkRowCount(tokens, "entries");
    takeTokens(*step.token_ids, "token_ids");
  } else {
    takeEmbeddings(*step.embeddings);
  }
  caller.positions = integers(step.positions, "positions", caller.rows, caller.rows);
  caller.slots = integers(step.slot_mapping, "slot_mapping", caller.rows, caller.rows);
  takeSequences(step);
  takeBlockTables(step);
  takeOutputRows(step.output_rows);
  takeLogits(step.logits, step.tokens, "tokens");
  if (step.hidden_states)
    takeNamedOutput(*step.hidden_states, kHiddenStates);
  for (const mpk_tensor &named :
       listOf(step.named_outputs, step.named_output_count, "named_outputs"))
    takeNamedOutput(named, named.name ? named.name : "");
  requireResult("tokens");
  if (step.sampling)
    takeSampling(*step.sampling);
}

CallerLaunch::CallerLaunch(const BoundModel &model, std::span<const mpk_tensor> tensors)
    : CallerLaunch(model) {
  if (!model.ownsCache)
    throw BadInput("the graph level would overwrite the first pages of the caller's cache; use the "
                   "step level, or a model that owns its cache");
  std::map<std::string_view, const mpk_tensor *> byName;
  std::vector<std::string_view> names;
  for (mpk_tensor_role role : {MPK_INPUTS, MPK_OUTPUTS})
    for (const mpk_tensor &declared : model.module->tensors[role])
      names.emplace_back(declared.name);
  for (const mpk_tensor &tensor : tensors) {
    std::string_view name = tensor.name ? tensor.name : "";
    if (std::ranges::count(names, name) == 0)
      throw BadInput("the model has no input or output '{}'; it has {}", name,
                     fmt::join(names, ", "));
    if (!byName.emplace(name, &tensor).second)
      throw BadInput("two tensors are named '{}'", name);
  }
  if (!byName.contains("tokens"))
    throw BadInput("the input 'tokens' is missing");
  // Every row is an output, so there are no more than in a decode step.
  takeTokens(*byName["tokens"], "tokens");
  markAsPrompt();
  takeRowCount(caller.rows);
  if (caller.rows > caller.positionLimit)
    throw BadInput("there are {} tokens, and the cache holds {}", caller.rows,
                   caller.positionLimit);
  // The sequence ends here, which chooses the rotary variant as in transformers' forward.
  caller.positionLimit = caller.rows;

  uint64_t lists = model.fixedLists.address();
  uint64_t starts = lists + offsetof(FixedLists, starts) + caller.rows * sizeof(uint32_t[2]);
  caller.queryStarts = {starts, sizeof(uint32_t)};
  caller.lengths = {starts + sizeof(uint32_t), sizeof(uint32_t)};
  caller.outputRows = {lists + offsetof(FixedLists, eachRow), sizeof(uint32_t)};
  caller.sequences = 1;
  caller.outputs = caller.rows;
  caller.tableWidth = caller.tableEntries = model.instance.pages().size();
  takeLogits(byName["logits"], byName["token"], "token");
  for (uint32_t port : model.instance.ports())
    if (const std::string &name = model.program().buffers[port].port; byName.contains(name))
      takeNamedOutput(*byName[name], name);
  requireResult("token");
}

uint64_t CallerLaunch::addressOf(const Tensor &tensor) {
  return windows.emplace_back(tensor.borrow(model.device)).address();
}

device::List CallerLaunch::integers(const mpk_tensor *given, const char *name, int64_t least,
                                    int64_t most) {
  if (!given)
    return {};
  Tensor list(*given, name);
  list.expectIntegers(least, most);
  return {addressOf(list), static_cast<uint32_t>(list.elementBytes())};
}

void CallerLaunch::takeTokens(const mpk_tensor &given, const char *name) {
  launch.promptTokens = caller.tokens = integers(&given, name, 1, mostRows());
  takeRowCount(given.shape[0]);
}

int64_t CallerLaunch::mostRows() const {
  return caller.isPrompt != 0 ? model.program().promptRows() : model.program().options.maxRows;
}

void CallerLaunch::checkRowCount(const Tensor &rows, const char *unit) const {
  int64_t promptRows = model.program().promptRows();
  if (rows.extent(0) > mostRows())
    rows.refuse(fmt::format(
        "has {} {}; expected 1 to {}{}", rows.extent(0), unit, mostRows(),
        promptRows > mostRows() ? fmt::format(", or up to {} with is_prompt", promptRows) : ""));
}

void CallerLaunch::takeRowCount(int64_t rows) {
  caller.rows = rows;
  // The kernel chooses by the rows that are not padding.
  launch.expectedPlan = model.program().planIndexFor(rows, caller.isPrompt != 0);
}

void CallerLaunch::takeEmbeddings(const mpk_tensor &given) {
  const Program &program = model.program();
  const std::vector<Operator> &operators = program.mainPlan().operators;
  Tensor rows(given, "embeddings");
  if (auto count = std::ranges::count(operators, "embedding", &Operator::kind); count != 1)
    rows.refuse(fmt::format("can stand for one embedding table, and the model has {}", count));
  const Operator &embedding = *std::ranges::find(operators, "embedding", &Operator::kind);
  const Buffer &table = program.buffers[embedding.operand("table").value()];
  rows.expect(table.type, {Tensor::kAny, table.columns()});
  rows.expectDenseRows();
  checkRowCount(rows, "rows");
  launch.promptTokens = {};
  caller.embeddings = addressOf(rows);
  caller.embeddingStride = rows.stride(0);
  takeRowCount(rows.extent(0));
}

void CallerLaunch::takeSequences(const mpk_step &step) {
  caller.lengths = integers(&required(step.sequence_lengths, "sequence_lengths"),
                            "sequence_lengths", 1, device::kMaxSequences);
  caller.sequences = step.sequence_lengths->shape[0];
  caller.queryStarts = integers(&required(step.query_starts, "query_starts"), "query_starts",
                                caller.sequences + 1, caller.sequences + 1);
}

void CallerLaunch::takeBlockTables(const mpk_step &step) {
  caller.tableStarts =
      integers(step.block_table_starts, "block_table_starts", caller.sequences, INT32_MAX);
  std::span groups(launch.cacheGroups, launch.cacheGroupCount);
  if (step.block_table_count == 0) {
    uint64_t address =
        takeBlockTable(Tensor(required(step.block_table, "block_table"), "block_table"));
    for (device::CacheGroup &group : groups)
      group.blockTable = address;
    return;
  }
  if (step.block_table)
    throw BadInput("a step needs block_table or block_tables, and not both");
  if (step.block_table_count != groups.size())
    throw BadInput("the step has {} block_tables; expected {}, one for each cache group",
                   step.block_table_count, groups.size());
  std::span given = listOf(step.block_tables, step.block_table_count, "block_tables");
  for (size_t index = 0; index < groups.size(); ++index) {
    Tensor table(given[index], fmt::format("block_tables[{}]", index));
    std::pair before(caller.tableWidth, caller.tableEntries);
    groups[index].blockTable = takeBlockTable(table);
    // A sequence's pages start at the same entry in all.
    if (index != 0 && before != std::pair(caller.tableWidth, caller.tableEntries))
      table.refuse("must have the shape and strides of the first");
  }
}

uint64_t CallerLaunch::takeBlockTable(const Tensor &table) {
  if (caller.tableStarts.address != 0) {
    table.expect(ElementType::I32, {Tensor::kAny});
    caller.tableWidth = table.extent(0);
  } else {
    table.expect(ElementType::I32, {caller.sequences, Tensor::kAny});
    caller.tableStride = table.stride(0) / table.elementBytes();
    caller.tableWidth = table.extent(1);
  }
  table.expectDenseRows();
  if (table.bytes() / table.elementBytes() > INT32_MAX)
    table.refuse("spans more than 2^31 entries");
  caller.tableEntries = table.bytes() / table.elementBytes();
  return addressOf(table);
}

void CallerLaunch::takeOutputRows(const mpk_tensor *given) {
  int64_t most = model.program().options.maxRows;
  caller.outputRows = integers(given, "output_rows", 1, most);
  caller.outputs = given ? given->shape[0] : caller.sequences;
  if (caller.outputs > most)
    throw BadInput("the step has {} sequences, each with an output; expected 1 to max_rows, {}, or "
                   "output_rows that choose among them",
                   caller.outputs, most);
}

void CallerLaunch::takeSampling(const mpk_sampling &given) {
  if (caller.chosenTokens.address == 0)
    throw BadInput("the step has sampling, and no tokens for it to choose");
  if (reinterpret_cast<uintptr_t>(&given) % alignof(mpk_sampling) != 0)
    throw BadInput("'sampling' is not at a multiple of {} bytes", alignof(mpk_sampling));
  launch.results.samplings = windows
                                 .emplace_back(model.device, const_cast<mpk_sampling *>(&given),
                                               caller.outputs * sizeof given)
                                 .address();
}

void CallerLaunch::takeLogits(const mpk_tensor *logits, const mpk_tensor *tokens,
                              const char *tokensName) {
  if (!model.program().choosesTokens() && (logits || tokens))
    throw BadInput("the model was compiled for hidden states, without its output head; compile it "
                   "with keep_hidden_states in place of hidden_states to have both");
  caller.chosenTokens = integers(tokens, tokensName, caller.outputs, caller.outputs);
  if (tokens)
    addResult(Tensor(*tokens, tokensName));
  if (!logits)
    return;
  Tensor rows(*logits, "logits");
  rows.expect(ElementType::F32, {caller.outputs, model.program().logitsWidth()});
  addResult(rows);
  launch.results.rows = addressOf(rows);
  if (caller.outputs > 1)
    launch.results.rowStride = rows.stride(0);
}

void CallerLaunch::takeNamedOutput(const mpk_tensor &given, const std::string &name) {
  const std::vector<uint32_t> &ports = model.instance.ports();
  auto nameOf = [&](uint32_t port) -> const std::string & {
    return model.program().buffers[port].port;
  };
  auto port = std::ranges::find(ports, name, nameOf);
  if (port == ports.end() && name == kHiddenStates)
    throw BadInput("for hidden states, compile the model with hidden_states, or with "
                   "keep_hidden_states to have its logits too");
  if (port == ports.end()) {
    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), nameOf);
    throw BadInput("the model has no named output '{}'; it has {}", name,
                   names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
  }
  device::NamedOutput &output = launch.outputs[port - ports.begin()];
  if (output.address != 0)
    throw BadInput("two tensors are named '{}'", name);

  Tensor rows(given, name);
  ElementType type = rows.elementType();
  if (!isTunedType(type))
    rows.refuse("must hold f32, bf16 or f16");
  rows.expect(type, {caller.outputs, model.program().buffers[*port].columns()});
  addResult(rows);
  using enum device::NamedOutput::Type;
  output = {addressOf(rows),
            static_cast<uint32_t>(caller.outputs > 1 ? rows.stride(0) : rows.bytes()),
            type == ElementType::BF16  ? BF16
            : type == ElementType::F16 ? F16
                                       : F32};
}

void CallerLaunch::addResult(const Tensor &result) {
  result.expectDenseRows();
  result.expectDistinct();
  for (const Tensor &other : results)
    if (result.mayOverlap(other))
      result.refuse(
          fmt::format("overlaps '{}'; each result needs memory of its own", other.givenName()));
  results.push_back(result);
}

void CallerLaunch::requireResult(const char *tokensName) const {
  if (!results.empty())
    return;
  if (!model.program().choosesTokens())
    throw BadInput("no result is asked for; give 'hidden_states'");
  throw BadInput("no result is asked for; give 'logits', '{}' or both", tokensName);
}

} // namespace mpk::api
