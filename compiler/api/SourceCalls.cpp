// The calls on a model that is open. CompilerCalls.cpp opens it.

#include "compiler/api/Source.h"
#include "mpk/compiler.h"
#include "runtime/api/Calls.h"
#include "runtime/api/Handles.h"
#include "runtime/api/Statistics.h"
#include "runtime/host/Constants.h"
#include "runtime/tasks/ScheduleWriter.h"

namespace mpk::api {
namespace {

std::string emit(Jit &jit, int32_t output) {
  switch (output) {
  case MPK_GRAPH_JSON:
    return jit.marked(jit.imported().graphJson());
  case MPK_GRAPH_IR:
    return jit.marked(jit.imported().graphIr());
  case MPK_SCHEDULE_JSON:
    return writeScheduleJson(jit.program());
  case MPK_TASK_IR:
    return jit.marked(jit.lowered().taskIr());
  case MPK_CUDA:
    return jit.lowered().cuda();
  case MPK_PTX:
    return jit.artifact().kernel.ptx;
  case MPK_CUBIN:
    return jit.artifact().kernel.cubin;
  case MPK_ARTIFACT:
    return encodeArtifact(jit.artifact());
  default:
    throw BadInput("the output is {}, which is no mpk_output", output);
  }
}

} // namespace

extern "C" {

void mpk_source_destroy(mpk_source *source) { delete source; }

mpk_status mpk_source_get_info(const mpk_source *source, mpk_source_info *info) {
  return guarded([&] {
    const ModelPaths &paths = required(source, "source").paths;
    fillInfo(info, {0, paths.definition.c_str(), paths.weights ? paths.weights->c_str() : nullptr},
             "mpk_source_info");
  });
}

mpk_status mpk_source_emit(mpk_source *source, int32_t output, const char **bytes, size_t *size) {
  return guarded([&] {
    required(bytes, "bytes");
    required(size, "size");
    required(source, "source");
    source->emitted = emit(source->jit, output);
    if (output >= MPK_SCHEDULE_JSON)
      if (std::optional<std::string> warning = warningOfOversize(source->jit.program()))
        source->remark(*warning);
    *bytes = source->emitted.c_str();
    *size = source->emitted.size();
  });
}

mpk_status mpk_source_check_weights(mpk_source *source) {
  return guarded([&] {
    const Program &program = required(source, "source").jit.program();
    if (source->paths.weights)
      checkWeights(program, source->jit.weights());
    else if (program.bytesOfKind(BufferKind::Weight) != 0)
      source->paths.refuseLackOfWeights();
  });
}

mpk_status mpk_source_schedule(mpk_source *source, mpk_module **module) {
  return guarded([&] {
    required(module, "module");
    Artifact withoutCode{};
    withoutCode.program = required(source, "source").jit.program();
    *module = new mpk_module{std::make_shared<Module>(std::move(withoutCode))};
  });
}

mpk_status mpk_source_compile(mpk_source *source, mpk_module **module) {
  return guarded([&] {
    required(module, "module");
    *module = new mpk_module{std::make_shared<Module>(required(source, "source").jit.artifact())};
  });
}

} // extern "C"

} // namespace mpk::api
