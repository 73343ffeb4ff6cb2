// wave-device ARCH LOG: an emulated GPU. It is a process of its own so that only it needs
// AddressSanitizer, and so that, as with a real GPU, the host cannot touch its memory.
#include <dlfcn.h>
#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

#include "base/process.h"
#include "tests/emulator/device/block.h"
#include "tests/emulator/device/fault.h"

namespace wave {
namespace {

// So much that the sanitizer maps each allocation apart, at a random address. Its heap is at the
// same address in every process, where it could be taken for the host's.
constexpr size_t kAllocationAlignment = 256 * 1024;

struct Kernel {
  const Module* module;
  const Entry* entry;
};

uint64_t Allocate(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAllocationAlignment, bytes) != 0) return 0;
  std::memset(memory, 0xFF, bytes);
  return reinterpret_cast<uint64_t>(memory);
}

uint64_t Reserve(size_t bytes) {
  void* const memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return 0;
  madvise(memory, bytes, MADV_NOHUGEPAGE);
  return reinterpret_cast<uint64_t>(memory);
}

Loaded Load(const std::string& path_and_name) {
  const char* const path = path_and_name.c_str();
  const std::string_view name = path + std::strlen(path) + 1;
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) Fault(dlerror());
  const auto* const module = static_cast<const Module*>(dlsym(library, "wave_module"));
  for (const Entry& entry : std::span(module->entries, module->entries_end)) {
    if (entry.name != name) continue;
    static std::deque<Kernel> kernels;
    return {.handle = reinterpret_cast<uint64_t>(&kernels.emplace_back(Kernel{module, &entry})),
            .static_lds_bytes = module->lds_end - module->lds,
            .signature = entry.signature};
  }
  return {};
}

void Run(const Kernel& kernel, std::string_view payload) {
  const auto geometry = Take<Geometry>(payload);
  const Signature& signature = kernel.entry->signature;
  std::vector<void*> parameters;
  for (const unsigned bytes : std::span(signature.bytes, signature.parameters)) {
    parameters.push_back(std::malloc(bytes));
    payload.remove_prefix(payload.copy(static_cast<char*>(parameters.back()), bytes));
  }
  Launch(*kernel.module, *kernel.entry, geometry, parameters.data());
  for (void* const parameter : parameters) std::free(parameter);
}

// The sanitizer checks the host's fills and copies too.
std::string Serve(std::string_view payload) {
  const auto request = Take<Request>(payload);
  auto* const target = reinterpret_cast<char*>(request.target);
  switch (request.command) {
    case Command::kAllocate:
      return Encode(Allocate(request.bytes));
    case Command::kReserve:
      return Encode(Reserve(request.bytes));
    case Command::kFree:
      std::free(target);
      break;
    case Command::kWrite:
      std::memcpy(target, payload.data(), payload.size());
      break;
    case Command::kRead:
      return {target, static_cast<size_t>(request.bytes)};
    case Command::kFill:
      std::memset(target, static_cast<int>(request.source), request.bytes);
      break;
    case Command::kCopy:
      std::memcpy(target, reinterpret_cast<const void*>(request.source), request.bytes);
      break;
    case Command::kForbid:
      while (!payload.empty()) {
        const auto range = Take<Range>(payload);
        __asan_poison_memory_region(target + range.offset, range.bytes);
      }
      break;
    case Command::kAllow:
      __asan_unpoison_memory_region(target, request.bytes);
      break;
    case Command::kLoad:
      return Encode(Load(std::string(payload)));
    case Command::kLaunch:
      Run(*reinterpret_cast<const Kernel*>(target), payload);
      break;
  }
  return "";
}

}  // namespace
}  // namespace wave

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  wave::Architecture() = argv[1];
  dup2(open(argv[2], O_WRONLY), STDERR_FILENO);
  const gemmtune::Channel channel = gemmtune::Child::ChannelToParent();
  // A kernel that never returns must not outlive its host.
  std::thread([&] {
    channel.WaitForHangUp();
    _exit(0);
  }).detach();
  while (true) {
    const gemmtune::StatusOr<std::string> request = channel.Receive();
    if (!request.ok() || !channel.Send(wave::Serve(*request)).ok()) _exit(0);
  }
}
