#include "runtime/hip/hipblaslt.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/numbers.h"
#include "ops/gemm_spec.h"
#include "runtime/gpu/library_call.h"
#include "runtime/hip/api.h"
#include "runtime/hip/matmul.h"
#include "runtime/hip/rocm.h"

namespace gemmtune::hip {
namespace {

constexpr size_t kMostHandles = 64;  // This is per device. Each holds device memory.
constexpr size_t kMostRememberedShapes = 4096;

StatusOr<lt::Library> Open() {
  GT_ASSIGN_OR_RETURN(const Api* hip, Api::Get());
  // Another major version would bring a second HIP runtime with it.
  GT_ASSIGN_OR_RETURN(SharedLibrary file, FindRocmLibraryBeside(hip->path, "libhipblaslt",
                                                                {hip->version >= 7000 ? 1 : 0}));
  lt::Library library;
#define GT_BIND(name) library.api.name = file["hipblasLt" #name];
  GT_HIPBLASLT_FUNCTIONS(GT_BIND)
#undef GT_BIND
  GT_RETURN_IF_ERROR(file.status());
  // It only checks that the handle is not null, and a real one would open the GPU.
  std::vector<std::byte> no_handle(64 * kKiB);
  GT_RETURN_IF_ERROR(
      lt::Check(library.api.GetVersion(no_handle.data(), &library.version), "hipblasLtGetVersion"));
  if (library.version < lt::kOldestVersion) return Unmet("hipBLASLt is older than ROCm 6.3's");
  return library;
}

const StatusOr<lt::Library>& Library() {
  static const auto& library = *new StatusOr<lt::Library>(Open());
  return library;
}

// A handle has counters in device memory, which kernels on two streams must not share.
class Handles {
 public:
  static Handles& Of(int ordinal) {
    static auto& devices = *new std::map<int, Handles>;
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    return devices[ordinal];
  }

  // The first, or null if there is none yet.
  void* Any() {
    const std::lock_guard lock(mutex_);
    return first_;
  }

  // The stream's own, unless none can be made now. The device must be the thread's.
  StatusOr<void*> For(const Api& hip, Stream stream) {
    const std::lock_guard lock(mutex_);
    if (const auto found = handles_.find(stream); found != handles_.end()) return found->second;
    if (handles_.size() < kMostHandles && !hip.IsCapturing(stream)) {
      void* handle = nullptr;
      GT_RETURN_IF_ERROR(lt::Check(Library()->api.Create(&handle), "hipblasLtCreate"));
      if (first_ == nullptr) first_ = handle;
      return handles_[stream] = handle;
    }
    if (first_ != nullptr) return first_;
    return Unmet("hipBLASLt cannot start while a graph is captured; make one call before that");
  }

 private:
  std::mutex mutex_;
  void* first_ = nullptr;
  std::map<Stream, void*> handles_;
};

class MatmulKernel final : public LibraryKernel {
 public:
  MatmulKernel(int ordinal, const GemmSpec& spec, bool fnuz, int choice, int64_t workspace_bytes)
      : ordinal_(ordinal),
        spec_(spec),
        fnuz_(fnuz),
        choice_(choice),
        workspace_bytes_(workspace_bytes) {}

  Status CheckChoice(const Call& typical) const {
    void* const handle = handles_.Any();
    if (handle == nullptr) return OkStatus();
    const RelaxedCapture relaxed(hip_);
    const CurrentDevice current(hip_, ordinal_);
    const lt::Matmul matmul(*Library(), spec_, fnuz_, typical);
    GT_ASSIGN_OR_RETURN(const auto choices, matmul.Choices(handle, choice_ + 1, workspace_bytes_));
    if (choice_ < std::ssize(choices)) return OkStatus();
    return Unmet("hipBLASLt has only {} choices", choices.size());
  }

  Status Run(const Call& call) const override {
    const RelaxedCapture relaxed(hip_);  // The library loads a kernel at its first use.
    const CurrentDevice current(hip_, ordinal_);
    GT_ASSIGN_OR_RETURN(void* const handle, handles_.For(hip_, call.stream));
    const lt::Matmul matmul(*Library(), spec_, fnuz_, call);
    GT_ASSIGN_OR_RETURN(const lt::Algorithm algorithm, AlgorithmFor(handle, matmul, call));
    return matmul.Run(handle, algorithm);
  }

 private:
  using Shape = std::array<int64_t, 8>;

  // hipblasLtMatmul does not check that an algorithm suits the call, so the heuristic is asked
  // about each shape.
  StatusOr<lt::Algorithm> AlgorithmFor(void* handle, const lt::Matmul& matmul,
                                       const Call& call) const {
    const int64_t given = call.workspace == nullptr ? 0 : call.workspace_bytes;
    const int64_t bytes = workspace_bytes_ > 0 ? std::min(workspace_bytes_, given) : given;
    const Buffer& a = call.operands[v1::SLOT_A];
    const Buffer& b = call.operands[v1::SLOT_B];
    const Buffer& out = call.operands[v1::SLOT_OUT];
    const Shape shape = {call.rows, bytes,          a.pitch,   a.batch_stride,
                         b.pitch,   b.batch_stride, out.pitch, out.batch_stride};
    const std::lock_guard lock(mutex_);
    if (const auto found = algorithms_.find(shape); found != algorithms_.end()) {
      return found->second;
    }
    GT_ASSIGN_OR_RETURN(const auto choices, matmul.Choices(handle, choice_ + 1, bytes));
    if (choices.empty()) return Unmet("hipBLASLt has no kernel for the call");
    if (algorithms_.size() >= kMostRememberedShapes) algorithms_.clear();
    return algorithms_[shape] = choices[choice_ < std::ssize(choices) ? choice_ : 0];
  }

  const Api& hip_ = **Api::Get();
  const int ordinal_;
  Handles& handles_ = Handles::Of(ordinal_);
  const GemmSpec spec_;
  const bool fnuz_;
  const int choice_;
  const int64_t workspace_bytes_;
  mutable std::mutex mutex_;
  mutable std::map<Shape, lt::Algorithm> algorithms_;
};

}  // namespace

int64_t HipBlasLtVersion() { return Library().ok() ? Library()->version : 0; }

void StartHipBlasLt(int ordinal, Stream stream) {
  if (!Library().ok()) return;
  const Api& hip = **Api::Get();
  const CurrentDevice current(hip, ordinal);
  Handles::Of(ordinal).For(hip, stream).IgnoreError();  // A call will try again, and say why not.
}

StatusOr<std::unique_ptr<LibraryKernel>> LoadHipBlasLt(int ordinal, std::string_view arch,
                                                       const v1::LibraryCall& call,
                                                       int64_t workspace_bytes) {
  GT_RETURN_IF_ERROR(Library().status());
  GT_ASSIGN_OR_RETURN(const v1::Problem problem, LibraryProblemOf(call, "hipBLASLt"));
  auto kernel = std::make_unique<MatmulKernel>(ordinal, *GemmSpec::Of(problem), UsesFnuz(arch),
                                               call.choice(), workspace_bytes);
  GT_RETURN_IF_ERROR(kernel->CheckChoice(TypicalCall(problem)));
  return kernel;
}

}  // namespace gemmtune::hip
