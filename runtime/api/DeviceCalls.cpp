#include "runtime/api/Calls.h"
#include "runtime/api/DeviceChoice.h"
#include "runtime/api/Handles.h"

#include <algorithm>
#include <cstring>
#include <sys/mman.h>

namespace mpk::api {
namespace {

std::optional<int64_t> virtualNumberOf(std::string_view name) {
  for (int64_t number = 0; number < device::kMaxGpus; ++number)
    if (name == "virtual" || name == fmt::format("virtual:{}", number))
      return number;
  return std::nullopt;
}

mpk_device_options deviceOptionsOf(const mpk_device_options *given) {
  return optionsOf(given, "mpk_device_options", offsetof(mpk_device_options, interleaving));
}

DeviceChoice choiceOf(const mpk_device_options &options, std::string_view name) {
  return DeviceChoice::of(name, options.sanitize != 0,
                          options.interleaving ? std::optional(*options.interleaving)
                                               : std::nullopt);
}

Gpu findGpu(const mpk_device_options &options) {
  std::string_view name = options.name ? options.name : "cuda";
  if (std::optional<int64_t> number = virtualNumberOf(name)) {
    if (options.context)
      throw BadInput("the virtual GPU takes no context");
    return Gpu::makeVirtual(options.target ? findTarget(options.target) : builtInTargets().front(),
                            choiceOf(options, "virtual").checking)
        .sibling(*number);
  }
  if (options.target || options.sanitize || options.interleaving)
    throw BadInput("'target' and 'sanitize' are for the virtual GPU, and the device is '{}'", name);
  std::optional<std::vector<Gpu>> gpus = Gpu::named(name);
  if (!gpus || name.find(',') != std::string_view::npos)
    throw BadInput("the device is '{}'; expected cuda, cuda:N, virtual or virtual:N", name);
  if (!options.context)
    return gpus->front();
  Gpu owner = Gpu::ofContext(static_cast<CUcontext>(options.context));
  if (std::ranges::count(*gpus, owner.label, &Gpu::label) == 0)
    throw BadInput("the context is on {}, and the device is '{}'", owner.label, name);
  return owner;
}

std::shared_ptr<void> allocate(const Device &device, size_t bytes) {
  if (bytes == 0 || bytes > static_cast<size_t>(device.gpu().target.memoryBytes))
    throw BadInput("{} bytes were asked for; expected 1 to {}", bytes,
                   device.gpu().target.memoryBytes);
  if (!device.gpu().isVirtual()) {
    auto memory = std::make_shared<DeviceMemory>(device, bytes);
    return {memory, reinterpret_cast<void *>(memory->address())};
  }
  void *data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED)
    throw std::bad_alloc();
  return {data, [bytes](void *mapped) { munmap(mapped, bytes); }};
}

/// Null if the copy is done, as it is on the virtual GPU.
const Device *copierFor(mpk_device *device, void *to, const void *from, size_t bytes) {
  const Device &copier = required(device, "device").state->copier;
  if (bytes == 0)
    return nullptr;
  if (!to || !from)
    throw BadInput("'{}' is null", to ? "from" : "to");
  if (!copier.gpu().isVirtual())
    return &copier;
  std::memmove(to, from, bytes);
  return nullptr;
}

} // namespace

extern "C" {

mpk_status mpk_device_open(const mpk_device_options *options, mpk_device **device) {
  return guarded([&] {
    required(device, "device");
    mpk_device_options given = deviceOptionsOf(options);
    *device = new mpk_device{
        std::make_shared<OpenDevice>(findGpu(given), static_cast<CUcontext>(given.context))};
  });
}

mpk_status mpk_device_choose(const mpk_device_options *options, const mpk_module *module,
                             mpk_device **devices, size_t count) {
  return guarded([&] {
    mpk_device_options given = deviceOptionsOf(options);
    if (given.context || given.target)
      throw BadInput("'context' and 'target' are for mpk_device_open");
    DeviceChoice choice = choiceOf(given, given.name ? given.name : "auto");
    if (!module)
      return;
    const Program &program = module->state->artifact.program;
    if (std::ssize(listOf(devices, count, "devices")) != program.options.gpus)
      throw BadInput("there is room for {} devices, and tensor_parallel is {}", count,
                     program.options.gpus);
    std::vector<std::unique_ptr<mpk_device>> opened;
    for (const Gpu &gpu : choice.pick(program)) {
      opened.push_back(std::make_unique<mpk_device>(std::make_shared<OpenDevice>(gpu)));
      opened.back()->state->fallbackReason = choice.fallbackReason;
    }
    std::ranges::transform(opened, devices, [](auto &device) { return device.release(); });
  });
}

void mpk_device_destroy(mpk_device *device) { destroy(device); }

mpk_status mpk_device_get_info(const mpk_device *device, mpk_device_info *info) {
  return guarded([&] {
    const OpenDevice &opened = *required(device, "device").state;
    fillInfo(info,
             {0, opened.copier.gpu().label.c_str(), opened.fallbackReason.c_str(),
              opened.copier.freeBytes()},
             "mpk_device_info");
  });
}

mpk_status mpk_device_allocate(mpk_device *device, size_t bytes, void **data) {
  return guarded([&] {
    OpenDevice &opened = *required(device, "device").state;
    required(data, "data");
    std::shared_ptr<void> memory = allocate(opened.copier, bytes);
    std::lock_guard lock(opened.mutex);
    opened.allocations[memory.get()] = memory;
    *data = memory.get();
  });
}

mpk_status mpk_device_free(mpk_device *device, void *data) {
  return guarded([&] {
    OpenDevice &opened = *required(device, "device").state;
    std::unique_lock lock(opened.mutex);
    // It is freed after the lock, since that may wait for a kernel.
    auto allocation = opened.allocations.extract(data);
    lock.unlock();
    if (data && !allocation)
      throw BadInput("{} is not a live result of mpk_device_allocate on this device", data);
  });
}

mpk_status mpk_device_write(mpk_device *device, void *to, const void *from, size_t bytes) {
  return guarded([&] {
    if (const Device *copier = copierFor(device, to, from, bytes))
      copier->write(reinterpret_cast<uint64_t>(to), from, bytes);
  });
}

mpk_status mpk_device_read(mpk_device *device, void *to, const void *from, size_t bytes) {
  return guarded([&] {
    if (const Device *copier = copierFor(device, to, from, bytes))
      copier->read(reinterpret_cast<uint64_t>(from), to, bytes);
  });
}

} // extern "C"

} // namespace mpk::api
