#include <sys/mman.h>

#include <cerrno>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "base/files.h"
#include "base/numbers.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtime/cpu/cpu.h"
#include "runtime/cpu/thread_pool.h"

namespace gemmtune {
namespace {

// This matches kernels_src/device/cpu_block.cuh. Stored binaries depend on this layout.
struct Block {
  std::array<int64_t, 3> index;
  std::array<int64_t, 3> count;
  void* scratch;
};
using Entry = void(const void* arguments, const Block* block);

// It allocates only when the thread needs more than it ever has.
void* ThreadScratch(int64_t bytes) {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes;
  };
  thread_local std::vector<Line> lines;
  const size_t count = CeilDiv(bytes, sizeof(Line));
  if (count > lines.size()) lines.resize(count);
  return lines.data();
}

// Loads from memory, as a temporary directory may be missing or forbid execution.
StatusOr<SharedLibrary> OpenSharedObject(std::string_view code) {
  Descriptor file(memfd_create("gemmtune-kernel", MFD_CLOEXEC));
  const Status written = file.valid() ? WriteAll(file, code) : Unmet("{}", ErrnoText(errno));
  if (!written.ok()) {
    return Error(StatusCode::kUnavailable, "cannot hold a kernel in memory: {}",
                 MessageOf(written));
  }
  GT_ASSIGN_OR_RETURN(SharedLibrary library,
                      SharedLibrary::Open(fmt::format("/proc/self/fd/{}", file.get())));
  file.Release();  // The loader knows a library by its path, so the number must not come up again.
  return library;
}

class CpuDriver final : public Driver {
 public:
  const v1::Device& device() const override { return device_; }

  StatusOr<Kernel> Load(const v1::Binary& binary, const v1::Launch& launch) override {
    if (!launch.packed()) return BadInput("a launch on a CPU must be packed");
    if (launch.shared_bytes() > device_.shared_bytes()) {
      return Error(StatusCode::kResourceExhausted, "{} of scratch memory is more than {}",
                   FormatBytes(launch.shared_bytes()), FormatBytes(device_.shared_bytes()));
    }
    const std::lock_guard lock(mutex_);
    if (!libraries_.contains(binary.hash())) {
      GT_ASSIGN_OR_RETURN(SharedLibrary opened, OpenSharedObject(binary.code()));
      libraries_.emplace(binary.hash(), std::move(opened));
    }
    SharedLibrary library = libraries_.at(binary.hash());
    Entry* const entry = library[launch.entry()];
    GT_RETURN_IF_ERROR(library.status());
    return reinterpret_cast<Kernel>(entry);
  }

  StatusOr<std::unique_ptr<LibraryKernel>> LoadLibrary(const v1::LibraryCall& /*call*/,
                                                       int64_t /*workspace_bytes*/) override {
    return Unmet("there is no vendor library for a CPU");
  }

  Status Launch(const KernelLaunch& launch, Stream /*stream*/) override {
    const auto entry = reinterpret_cast<Entry*>(launch.kernel);
    const int64_t x = launch.grid[0];
    const int64_t y = launch.grid[1];
    const int64_t z = launch.grid[2];
    pool_.ForEach(x * y * z, [&](int64_t index) {
      const Block block{.index = {index % x, index / x % y, index / x / y},
                        .count = {x, y, z},
                        .scratch = ThreadScratch(launch.shared_bytes)};
      entry(launch.parameters[0], &block);
    });
    return OkStatus();
  }

  Status EncodeTensorMap(const TensorLayout& /*layout*/, std::byte* /*map*/) override {
    return BadInput("a CPU has no tensor maps");
  }

  Status Memset(void* target, uint8_t value, int64_t bytes, Stream /*stream*/) override {
    if (bytes > 0) std::memset(target, value, bytes);
    return OkStatus();
  }

  bool IsCapturing(Stream /*stream*/) override { return false; }

 private:
  v1::Device device_ = DescribeCpu();
  ThreadPool pool_{device_.multiprocessors() - 1};
  std::mutex mutex_;
  std::map<std::string, SharedLibrary> libraries_;
};

}  // namespace

std::unique_ptr<Driver> MakeCpuDriver() { return std::make_unique<CpuDriver>(); }

}  // namespace gemmtune
