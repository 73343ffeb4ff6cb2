#include <limits>
#include <map>
#include <mutex>

#include "base/text.h"
#include "runtime/gpu/loaded_kernel.h"
#include "runtime/hip/api.h"
#include "runtime/hip/hip.h"
#include "runtime/hip/hipblaslt.h"

namespace gemmtune {
namespace {

class HipDriver final : public Driver {
 public:
  HipDriver(const hip::Api& api, int ordinal, v1::Device device)
      : api_(api), ordinal_(ordinal), device_(std::move(device)) {}

  const v1::Device& device() const override { return device_; }

  StatusOr<Kernel> Load(const v1::Binary& binary, const v1::Launch& launch) override {
    if (!launch.cluster().empty() || launch.dependent()) {
      return BadInput("an AMD GPU has neither clusters nor dependent launches");
    }
    const RelaxedCapture relaxed(api_);
    const hip::CurrentDevice current(api_, ordinal_);
    const std::lock_guard lock(mutex_);
    LoadedKernel& kernel = kernels_[{binary.hash(), launch.entry()}];
    if (kernel.handle == nullptr) {
      GT_ASSIGN_OR_RETURN(kernel, LoadKernel(binary, launch.entry()));
    }
    return kernel.For(launch);
  }

  StatusOr<std::unique_ptr<LibraryKernel>> LoadLibrary(const v1::LibraryCall& call,
                                                       int64_t workspace_bytes) override {
    return hip::LoadHipBlasLt(ordinal_, device_.arch(), call, workspace_bytes);
  }

  Status Launch(const KernelLaunch& launch, Stream stream) override {
    const std::array<uint32_t, 3>& grid = launch.grid;
    const std::array<uint32_t, 3>& block = launch.block;
    for (size_t i = 0; i < grid.size(); ++i) {
      // The hardware counts a grid in threads, and not every release of HIP checks for overflow.
      if (uint64_t{grid[i]} * block[i] > std::numeric_limits<uint32_t>::max()) {
        return Unmet(
            "the call needs {} blocks of {} threads along one dimension, and the GPU "
            "takes under 2^32 threads",
            grid[i], block[i]);
      }
    }
    const hip::CurrentDevice current(api_, ordinal_);
    return api_.Check(
        api_.ModuleLaunchKernel(launch.kernel, grid[0], grid[1], grid[2], block[0], block[1],
                                block[2], launch.shared_bytes, stream, launch.parameters, nullptr),
        "hipModuleLaunchKernel");
  }

  Status EncodeTensorMap(const TensorLayout& /*layout*/, std::byte* /*map*/) override {
    return BadInput("an AMD GPU has no tensor maps");
  }

  Status Memset(void* target, uint8_t value, int64_t bytes, Stream stream) override {
    if (bytes <= 0) return OkStatus();
    const hip::CurrentDevice current(api_, ordinal_);
    return api_.Check(api_.MemsetAsync(target, value, bytes, stream), "hipMemsetAsync");
  }

  bool IsCapturing(Stream stream) override {
    const hip::CurrentDevice current(api_, ordinal_);
    return api_.IsCapturing(stream);
  }

 private:
  struct Module {
    std::string code;  // HIP may read it again after loading.
    void* handle = nullptr;
  };

  StatusOr<LoadedKernel> LoadKernel(const v1::Binary& binary, const std::string& entry) {
    Module& module = modules_[binary.hash()];
    if (module.handle == nullptr) {
      module.code = binary.code();
      void* handle = nullptr;
      GT_RETURN_IF_ERROR(
          api_.Check(api_.ModuleLoadData(&handle, module.code.data()), "hipModuleLoadData"));
      module.handle = handle;
    }
    LoadedKernel kernel;
    GT_RETURN_IF_ERROR(
        api_.Check(api_.ModuleGetFunction(&kernel.handle, module.handle, entry.c_str()),
                   "finding the kernel " + Quoted(entry)));
    const auto read = [&](hip::FunctionAttribute attribute, int& value) {
      return api_.Check(api_.FuncGetAttribute(&value, attribute, kernel.handle),
                        "hipFuncGetAttribute");
    };
    GT_RETURN_IF_ERROR(read(hip::kMostThreadsPerBlock, kernel.most_threads));
    int static_bytes = 0;
    GT_RETURN_IF_ERROR(read(hip::kStaticSharedBytes, static_bytes));
    kernel.most_shared_bytes = static_cast<int>(device_.shared_bytes()) - static_bytes;
    return kernel;
  }

  const hip::Api& api_;
  const int ordinal_;
  const v1::Device device_;
  std::mutex mutex_;
  std::map<std::string, Module> modules_;
  std::map<std::pair<std::string, std::string>, LoadedKernel> kernels_;
};

}  // namespace

std::unique_ptr<Driver> MakeHipDriver(int ordinal, v1::Device device) {
  return std::make_unique<HipDriver>(**hip::Api::Get(), ordinal, std::move(device));
}

}  // namespace gemmtune
