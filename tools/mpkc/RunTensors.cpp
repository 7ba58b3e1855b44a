// `mpkc run` with --input: one launch, from .npy files to .npy files.

#include "compiler/codegen/KernelCompiler.h"
#include "mpk/mpk.hpp"
#include "runtime/api/Handles.h"
#include "runtime/api/Tensor.h"
#include "runtime/host/Constants.h"
#include "runtime/support/FileLedger.h"
#include "runtime/support/Files.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Devices.h"
#include "tools/mpkc/Loading.h"
#include "tools/mpkc/Model.h"
#include "tools/mpkc/TraceFile.h"

#include <algorithm>
#include <fmt/format.h>

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

std::string fileNameOf(std::string_view output) {
  std::string name;
  for (unsigned char letter : output) {
    // A dot at the start would hide the file.
    bool isPlain = (letter < 128 && std::isalnum(letter)) || letter == '_' || letter == '-' ||
                   (letter == '.' && !name.empty());
    name += isPlain ? std::string(1, char(letter)) : fmt::format("%{:02X}", letter);
  }
  return name + ".npy";
}

/// A decoder's rows, which are as many as its tokens.
int64_t rowsOf(const std::map<std::string, Array> &inputs) {
  auto tokens = inputs.find("tokens");
  return tokens == inputs.end() ? 1 : volumeOf(tokens->second.shape);
}

struct Port {
  std::string name;
  Array array;
  fs::path file = {};
  void *onDevice = nullptr;
};

std::vector<Port> matchInputs(const api::Module &module, std::map<std::string, Array> given) {
  std::vector<Port> inputs;
  std::vector<std::string> names, missing;
  for (const mpk_tensor &declared : module.tensors[MPK_INPUTS]) {
    names.emplace_back(declared.name);
    auto entry = given.extract(declared.name);
    if (!entry)
      missing.emplace_back(declared.name);
    else if (declared.rank == 1 && declared.shape[0] == api::Tensor::kAny)
      inputs.push_back({declared.name, std::move(entry.mapped())});
    else
      inputs.push_back({declared.name, asInput(std::move(entry.mapped()), declared.name,
                                               api::elementTypeOf(declared.dtype))});
  }
  if (!given.empty())
    throw BadInput("there is no input '{}'; the inputs are {}", given.begin()->first,
                   fmt::join(names, ", "));
  if (!missing.empty())
    throw BadInput("the model needs more inputs: give --input {}=FILE.npy",
                   fmt::join(missing, "=FILE.npy --input "));
  return inputs;
}

std::vector<Port> planOutputs(const api::Module &module, int64_t rows, const Arguments &arguments) {
  std::vector<Port> outputs;
  for (const mpk_tensor &declared : module.tensors[MPK_OUTPUTS]) {
    Array array{
        api::elementTypeOf(declared.dtype), {declared.shape, declared.shape + declared.rank}, {}};
    std::ranges::replace(array.shape, api::Tensor::kAny, rows);
    array.bytes.resize(volumeOf(array.shape) * bytesOf(array.type));
    fs::path file = fs::path(*arguments.outputFolder) / fileNameOf(declared.name);
    if (file.filename().string().size() > NAME_MAX)
      throw BadInput("the output '{}' has too long a name for a file", declared.name);
    reserveOutput(file, fs::is_directory(*arguments.outputFolder));
    outputs.push_back({declared.name, std::move(array), file});
  }
  return outputs;
}

void checkFolder(const fs::path &folder) {
  std::error_code ignored;
  fs::path existing = fs::absolute(folder, ignored);
  while (!fs::exists(existing, ignored) && existing.has_relative_path())
    existing = existing.parent_path();
  if (folder.empty() || !fs::is_directory(existing, ignored))
    throw BadInput("--output-dir is '{}', which is not a folder and cannot be made one",
                   folder.string());
  checkWritable(existing / "output.npy");
  if (!fs::exists(folder, ignored))
    reserveOutput(folder, /*isFolderMade=*/false);
}

mpk_tensor place(const mpkc::Device &device, Port &port) {
  if (port.array.shape.size() > MPK_MAX_RANK)
    throw BadInput("'{}' has rank {}; the limit is {}", port.name, port.array.shape.size(),
                   MPK_MAX_RANK);
  port.onDevice = device.allocate(std::max<size_t>(port.array.bytes.size(), 1));
  mpk_tensor tensor{port.name.c_str(),
                    port.onDevice,
                    api::dtypeOf(port.array.type),
                    int32_t(port.array.shape.size()),
                    {},
                    {}};
  std::ranges::copy(port.array.shape, tensor.shape);
  return tensor;
}

void report(const std::vector<Port> &outputs, const Gpu &gpu, int64_t launches, bool asJson) {
  nlohmann::ordered_json files = nlohmann::ordered_json::object();
  std::string text;
  for (const auto &[name, array, file, onDevice] : outputs) {
    files[name] = file.string();
    text += fmt::format("{}: {} [{}] in {}\n", name, toString(array.type),
                        fmt::join(array.shape, ", "), file.string());
  }
  if (asJson)
    printJsonLine({{"outputs", files}, {"device", gpu.label}, {"launches", launches}});
  else
    print(printable(text));
}

} // namespace

int runOnTensors(const Arguments &arguments) {
  if (!arguments.outputFolder)
    throw BadInput("a run on tensors needs --output-dir DIR for its results");
  checkFolder(*arguments.outputFolder);
  if (arguments.trace && arguments.sanitizes)
    throw BadInput("--trace needs a clock, and --sanitize has none; give one of them");
  DeviceChoice devices = DeviceChoice::of(arguments);
  ModelArguments asked = arguments.model;
  asked.form = ModelForm::Network;
  std::map<std::string, Array> given;
  for (const auto &[name, file] : arguments.inputs) {
    if (asked.bindings.constants.contains(name))
      throw BadInput("'{}' is given as both --input and --constant", name);
    asked.bindings.shapes[name] = (given[name] = readArray(file)).shape;
  }
  Model source(ModelFiles::locate(asked), asked, [&] { return devices.defaultTarget(); });
  const Program &program = source.program();
  if (source.files().weights)
    checkWeights(program, source.weights());
  else if (program.bytesOfKind(BufferKind::Weight) != 0)
    throw BadInput("{}: it holds no weights; name their folder or file with --weights",
                   asked.model);

  // Its ports are known without the seconds that code generation takes.
  api::Module described({"", program, {}});
  int64_t rows = rowsOf(given);
  std::vector<Port> outputs = planOutputs(described, rows, arguments);
  std::vector<Port> inputs = matchInputs(described, std::move(given));
  if (program.options.gpus != 1)
    throw BadInput("--tensor-parallel is for --prompt, --ids and --requests, and not for tensors");

  mpkc::Module module(new mpk_module{std::make_shared<api::Module>(
      arguments.trace ? withTracing(source.artifact()) : source.artifact())});
  Gpu gpu =
      (arguments.trace ? devices.pickWithClock(program, asked) : devices.pick(program)).front();
  mpkc::Device device(new mpk_device{std::make_shared<api::OpenDevice>(gpu)});
  mpk_model_options binding{};
  binding.weights_path = source.files().weights ? source.files().weights->c_str() : nullptr;
  binding.cache_positions = program.isNetwork ? 0 : std::max<int64_t>(rows, 1);
  mpkc::Model model = [&] {
    Progress loading = showLoading(device.get()->state->copier, program);
    return mpkc::Model(device, module, binding);
  }();

  std::vector<mpk_tensor> tensors;
  for (Port &input : inputs) {
    tensors.push_back(place(device, input));
    if (!input.array.bytes.empty())
      device.write(input.onDevice, input.array.bytes.data(), input.array.bytes.size());
  }
  for (Port &output : outputs)
    tensors.push_back(place(device, output));
  {
    Progress progress("running");
    model.run(tensors);
    model.wait();
  }

  std::error_code ignored;
  fs::create_directories(*arguments.outputFolder, ignored);
  for (Port &output : outputs) {
    if (!output.array.bytes.empty())
      device.read(output.array.bytes.data(), output.onDevice, output.array.bytes.size());
    writeFile(output.file, encodeArray(output.array));
  }
  const Instance &instance = model.get()->state->instance;
  report(outputs, gpu, instance.launches(), arguments.json);
  if (arguments.trace)
    say(describeCriticalPath(
        writeTrace(*arguments.trace, program, {instance.readTrace()}, kindOfTiming(gpu))));
  return 0;
}

} // namespace mpk::cli
