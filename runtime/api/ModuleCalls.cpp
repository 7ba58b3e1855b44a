#include "runtime/api/Borrowing.h"
#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/api/Statistics.h"
#include "runtime/api/Tensor.h"
#include "runtime/artifact/ArtifactFile.h"
#include "runtime/host/Faults.h"
#include "runtime/host/Footprint.h"
#include "runtime/host/Workspace.h"
#include "runtime/tasks/Attention.h"
#include "support/Arithmetic.h"
#include "support/Files.h"

#include <set>

namespace mpk::api {
namespace {

mpk_tensor describe(const char *name, ElementType type, const std::vector<int64_t> &shape) {
  if (shape.size() > MPK_MAX_RANK)
    throw BadInput("'{}' has rank {}; the limit for an input, an output or a weight is {}", name,
                   shape.size(), MPK_MAX_RANK);
  mpk_tensor tensor{name, nullptr, dtypeOf(type), static_cast<int32_t>(shape.size()), {}, {}};
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

} // namespace

Module::Module(Artifact compiled) : artifact(std::move(compiled)) {
  const Program &program = artifact.program;
  // It also checks the operators, on which the rest relies.
  statistics = statisticsOf(program, artifact.kernel.ptx.empty() ? nullptr : &artifact.kernel)
                   .dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  notFiniteCauses = causesOfNotFinite(program);
  if (!program.isNetwork)
    tensors[MPK_INPUTS] = {describe("tokens", ElementType::I32, {Tensor::kAny})};
  if (program.choosesTokens())
    tensors[MPK_OUTPUTS] = {
        describe("logits", ElementType::F32, {Tensor::kAny, program.logitsWidth()}),
        describe("token", ElementType::I32, {Tensor::kAny})};
  weightNames = WeightNames(artifact);
  std::vector<int64_t> windows = cacheWindowsOf(program);
  std::set<std::string_view> listed;
  for (uint32_t index = 0; index < program.buffers.size(); ++index) {
    const Buffer &buffer = program.buffers[index];
    if (buffer.isPort())
      tensors[buffer.kind == BufferKind::Input ? MPK_INPUTS : MPK_OUTPUTS].push_back(
          describe(buffer.port.c_str(), buffer.type,
                   buffer.dimensions.value_or(Shape{Tensor::kAny, buffer.columns()})));
    if (buffer.kind == BufferKind::Weight)
      if (auto form = lentFormOf(program, index); form && listed.insert(*form->name).second)
        tensors[MPK_WEIGHTS].push_back(describe(form->name->c_str(), buffer.type, form->shape));
    if (buffer.kind == BufferKind::Cache) {
      caches.push_back({0, buffer.cacheGroup, windows[buffer.cacheGroup]});
      tensors[MPK_CACHES].push_back(
          describe(buffer.name.c_str(), buffer.type,
                   {Tensor::kAny, program.options.pageSize, buffer.rows(), buffer.columns()}));
    }
  }
}

const Program &Module::decoder() const {
  if (artifact.program.isNetwork)
    throw BadInput("the module is a network, which has neither tokens nor a cache");
  return artifact.program;
}

void Module::requireCode() const {
  if (artifact.kernel.ptx.empty())
    throw BadInput("the module is only scheduled; mpk_source_compile gives one with a kernel");
}

extern "C" {

mpk_status mpk_module_load(const void *bytes, size_t size, mpk_module **module) {
  return guarded([&] {
    required(module, "module");
    StoredArtifact stored = decodeArtifact(
        {&required(static_cast<const char *>(bytes), "bytes"), size}, "the artifact");
    if (!stored.runnable)
      throw BadInput("the artifact is from another release; mpk_compile compiles it again");
    *module = new mpk_module{std::make_shared<Module>(std::move(*stored.runnable))};
  });
}

mpk_status mpk_module_save(const mpk_module *module, const char *path) {
  return guarded([&] {
    checkArtifactOutput(&required(path, "path"));
    required(module, "module").state->requireCode();
    writeFile(path, encodeArtifact(module->state->artifact));
  });
}

mpk_status mpk_module_check_save(const char *path) {
  return guarded([&] { checkArtifactOutput(&required(path, "path")); });
}

void mpk_module_destroy(mpk_module *module) { delete module; }

mpk_status mpk_module_get_info(const mpk_module *module, mpk_module_info *info) {
  return guarded([&] {
    const Program &program = required(module, "module").state->artifact.program;
    std::set<int64_t> limits = program.variantLimits();
    fillInfo(info,
             {.size = 0,
              .workers = program.options.workers,
              .max_rows = program.options.maxRows,
              .max_context = program.options.maxContext,
              .page_size = program.options.pageSize,
              .vocabulary = program.isNetwork ? 0 : program.tokenLimit(),
              .weight_bytes = program.bytesOfKind(BufferKind::Weight),
              .workspace_bytes = workspaceBytes(program),
              .cache_bytes_per_position = program.bytesOfKind(BufferKind::Cache),
              .short_context = limits.empty() ? 0 : *limits.begin(),
              .tensor_parallel = program.options.gpus,
              .peer_workspace_bytes = WorkspaceLayout(program).bytes,
              .max_batch = program.options.maxBatch,
              .statistics_json = module->state->statistics.c_str(),
              .not_finite_causes = module->state->notFiniteCauses.c_str(),
              .prompt_rows = program.promptRows()},
             "mpk_module_info", offsetof(mpk_module_info, max_batch));
  });
}

mpk_status mpk_module_get_tensors(const mpk_module *module, int32_t role,
                                  const mpk_tensor **tensors, size_t *count) {
  return guarded([&] {
    const Module &compiled = *required(module, "module").state;
    required(tensors, "tensors");
    if (role < MPK_INPUTS || role > MPK_CACHES)
      throw BadInput("the role is {}, which is no mpk_tensor_role", role);
    required(count, "count") = compiled.tensors[role].size();
    *tensors = compiled.tensors[role].data();
  });
}

mpk_status mpk_module_fit_cache(const mpk_module *module, mpk_device *device, int64_t wanted,
                                int64_t *positions) {
  return guarded([&] {
    const Program &program = required(module, "module").state->decoder();
    required(positions, "positions");
    if (wanted < 1 || wanted > INT32_MAX)
      throw BadInput("{} positions are wanted; expected 1 to {}", wanted, INT32_MAX);
    int64_t pageSize = program.options.pageSize;
    *positions = pageSize * affordablePages(required(device, "device").state->copier, program,
                                            program.bytesOfKind(BufferKind::Weight),
                                            divideUp(wanted, pageSize));
  });
}

mpk_status mpk_module_find_weight(const mpk_module *module, const char *name, const char **found) {
  return guarded([&] {
    const std::string *own =
        required(module, "module").state->weightNames.find(&required(name, "name"));
    required(found, "found") = own ? own->c_str() : nullptr;
  });
}

mpk_status mpk_module_get_cache_info(const mpk_module *module, size_t index, mpk_cache_info *info) {
  return guarded([&] {
    const std::vector<mpk_cache_info> &caches = required(module, "module").state->caches;
    if (index >= caches.size())
      throw BadInput("there is no cache {}; the module has {}", index, caches.size());
    fillInfo(info, caches[index], "mpk_cache_info");
  });
}

} // extern "C"

} // namespace mpk::api
