// `mpkc run` with --input: one launch, from .npy files to .npy files.

#include "support/Error.h"
#include "support/FileLedger.h"
#include "support/Files.h"
#include "tools/measure/Tracing.h"
#include "tools/mpkc/Console.h"
#include "tools/mpkc/Progress.h"
#include "tools/mpkc/Ranks.h"
#include "tools/mpkc/Source.h"

#include <algorithm>
#include <climits>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <numeric>

namespace fs = std::filesystem;

namespace mpk::cli {
namespace {

/// An extent that the caller chooses.
constexpr int64_t kAnyExtent = -1;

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
int64_t rowsOf(const std::map<std::string, HostArray> &inputs) {
  auto tokens = inputs.find("tokens");
  if (tokens == inputs.end())
    return 1;
  const std::vector<int64_t> &shape = tokens->second.shape;
  return std::accumulate(shape.begin(), shape.end(), int64_t(1), std::multiplies());
}

struct Port {
  std::string name;
  HostArray array;
  fs::path file = {};
  void *onDevice = nullptr;
};

std::vector<Port> matchInputs(const mpkc::Module &module, std::map<std::string, HostArray> given) {
  std::vector<Port> inputs;
  std::vector<std::string> names, missing;
  for (const mpk_tensor &declared : module.tensors(MPK_INPUTS)) {
    names.emplace_back(declared.name);
    auto entry = given.extract(declared.name);
    if (!entry)
      missing.emplace_back(declared.name);
    else if (declared.rank == 1 && declared.shape[0] == kAnyExtent)
      inputs.push_back({declared.name, std::move(entry.mapped())});
    else
      inputs.push_back(
          {declared.name, std::move(entry.mapped()).asInput(declared.name, declared.dtype)});
  }
  if (!given.empty())
    throw BadInput("there is no input '{}'; the inputs are {}", given.begin()->first,
                   fmt::join(names, ", "));
  if (!missing.empty())
    throw BadInput("the model needs more inputs: give --input {}=FILE.npy",
                   fmt::join(missing, "=FILE.npy --input "));
  return inputs;
}

std::vector<Port> planOutputs(const mpkc::Module &module, int64_t rows,
                              const Arguments &arguments) {
  std::vector<Port> outputs;
  for (const mpk_tensor &declared : module.tensors(MPK_OUTPUTS)) {
    std::vector<int64_t> shape(declared.shape, declared.shape + declared.rank);
    std::ranges::replace(shape, kAnyExtent, rows);
    fs::path file = fs::path(*arguments.outputFolder) / fileNameOf(declared.name);
    if (file.filename().string().size() > NAME_MAX)
      throw BadInput("the output '{}' has too long a name for a file", declared.name);
    reserveOutput(file, fs::is_directory(*arguments.outputFolder));
    outputs.push_back({declared.name, HostArray::zeros(declared.dtype, shape), file});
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
  port.onDevice = device.allocate(std::max<size_t>(port.array.bytes.size(), 1));
  return port.array.describe(port.name, port.onDevice);
}

void report(const std::vector<Port> &outputs, const char *device, int64_t launches, bool asJson) {
  nlohmann::ordered_json files = nlohmann::ordered_json::object();
  std::string text;
  for (const auto &[name, array, file, onDevice] : outputs) {
    files[name] = file.string();
    text += fmt::format("{}: {} [{}] in {}\n", name, array.typeName(), fmt::join(array.shape, ", "),
                        file.string());
  }
  if (asJson)
    printJsonLine({{"outputs", files}, {"device", device}, {"launches", launches}});
  else
    print(printable(text));
}

} // namespace

int runOnTensors(const Arguments &arguments) {
  if (!arguments.outputFolder)
    throw BadInput("a run on tensors needs --output-dir DIR for its results");
  checkFolder(*arguments.outputFolder);
  checkDeviceOptions(arguments);
  SourceNeeds needs{.form = MPK_NETWORK, .device = arguments.device};
  std::map<std::string, HostArray> given;
  for (const auto &[name, file] : arguments.inputs)
    needs.inputs.push_back((given[name] = HostArray::load(file)).describe(name, nullptr));
  mpkc::Source source = openSource(arguments.model, needs);
  source.checkWeights();

  // Its ports are known without the seconds that code generation takes.
  mpkc::Module scheduled = source.schedule();
  int64_t rows = rowsOf(given);
  std::vector<Port> outputs = planOutputs(scheduled, rows, arguments);
  std::vector<Port> inputs = matchInputs(scheduled, std::move(given));
  if (scheduled.info().tensor_parallel != 1)
    throw BadInput("--tensor-parallel is for --prompt, --ids and --requests, and not for tensors");

  std::vector<mpkc::Device> devices = openDevices(arguments, scheduled);
  bool isNetwork = scheduled.info().vocabulary == 0;
  std::vector<mpkc::Model> ranks = loadRanks(
      source, devices, isNetwork ? 0 : std::max<int64_t>(rows, 1), arguments.trace.has_value());
  const mpkc::Device &device = devices.front();
  const mpkc::Model &model = ranks.front();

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
    output.array.save(output.file);
  }
  report(outputs, device.info().name, launchesOf(model), arguments.json);
  if (arguments.trace)
    say(writeTrace(*arguments.trace, model));
  return 0;
}

} // namespace mpk::cli
