#include "runtime/cuda/cublaslt.h"

#include <array>

#include "ops/gemm_spec.h"
#include "runtime/cuda/cublaslt_api.h"
#include "runtime/gpu/library_call.h"

namespace gemmtune::cuda {
namespace {

StatusOr<lt::Api> LoadLtApi() {
  GT_ASSIGN_OR_RETURN(const SharedLibrary library,
                      SharedLibrary::Find({"libcublasLt.so.13", "libcublasLt.so.12"}));
  lt::Api api{library};
  GT_RETURN_IF_ERROR(api.library.status());
  return api;
}

const StatusOr<lt::Api>& Library() {
  static const auto& api = *new StatusOr<lt::Api>(LoadLtApi());
  return api;
}

Status Check(int result, std::string_view what) {
  return result == 0 ? OkStatus() : Unmet("{}: {}", what, Library()->GetStatusString(result));
}

lt::Type TypeOf(v1::DataType type) {
  if (type == v1::DATA_TYPE_BF16) return lt::kBf16;
  if (type == v1::DATA_TYPE_F16) return lt::kF16;
  return type == v1::DATA_TYPE_E4M3 ? lt::kE4m3 : lt::kF32;
}

// A call in the library's terms. It is column-major, so it computes the transposed result: its
// first operand is our B, and its second our A.
class Matmul {
 public:
  Matmul(GemmSpec spec, const Call& call) {
    spec.m = call.rows;
    for (const Operand& operand : spec.Slots()) {
      if (operand.slot == v1::SLOT_B) SetLayout(first, operand, call);
      if (operand.slot == v1::SLOT_A) SetLayout(second, operand, call);
      if (operand.slot == v1::SLOT_OUT) SetLayout(out, operand, call);
    }
    Note(api_.DescriptionInit(&description, sizeof(description), lt::kComputeInF32, lt::kF32));
    Set(lt::kTransposeA, int32_t{spec.b_k_major});
    Set(lt::kTransposeB, int32_t{!spec.a_k_major});
    if (spec.bias) {
      Set(lt::kEpilogue, lt::kBiasEpilogue);
      Set(lt::kBiasPointer, call.operands[v1::SLOT_BIAS].data);
    }
    if (spec.b.has_row_scales()) {
      Set(lt::kAScaleMode, lt::kScaleForEachRow);
      Set(lt::kBScaleMode, lt::kScaleForEachRow);
      Set(lt::kAScalePointer, call.operands[v1::SLOT_B_SCALE].data);
      Set(lt::kBScalePointer, call.operands[v1::SLOT_A_SCALE].data);
      Set(lt::kFastAccumulation, int8_t{!spec.precise});
    }
  }

  Status status() const { return Check(result_, "describing the call to cuBLASLt"); }

  lt::Description description{};
  lt::Layout first{};
  lt::Layout second{};
  lt::Layout out{};

 private:
  void Note(int result) { result_ = result_ != 0 ? result_ : result; }

  template <typename Value>
  void Set(lt::DescriptionAttribute attribute, Value value) {
    Note(api_.DescriptionSet(&description, attribute, static_cast<const void*>(&value),
                             sizeof(value)));
  }

  void SetLayout(lt::Layout& layout, const Operand& operand, const Call& call) {
    const LibraryMatrix matrix = LibraryMatrix::Of(operand, call);
    Note(api_.LayoutInit(&layout, sizeof(layout), TypeOf(operand.type), matrix.rows, matrix.cols,
                         matrix.pitch));
    if (matrix.batches == 1) return;
    Note(api_.LayoutSet(&layout, lt::kBatchCount, &matrix.batches, sizeof(matrix.batches)));
    Note(api_.LayoutSet(&layout, lt::kBatchStride, &matrix.batch_stride,
                        sizeof(matrix.batch_stride)));
  }

  const lt::Api& api_ = *Library();
  int result_ = 0;
};

StatusOr<lt::Algorithm> Choose(void* handle, const Matmul& matmul, const v1::Alignment& align,
                               int choice, uint64_t workspace_bytes) {
  const lt::Api& api = *Library();
  lt::Preference preference{};
  GT_RETURN_IF_ERROR(matmul.status());
  GT_RETURN_IF_ERROR(Check(api.PreferenceInit(&preference, sizeof(preference)), "cuBLASLt"));
  const auto prefer = [&](lt::PreferenceAttribute attribute, auto value) {
    api.PreferenceSet(&preference, attribute, &value, sizeof(value));
  };
  prefer(lt::kMostWorkspace, workspace_bytes);
  prefer(lt::kReductionSchemes, lt::kReduceInF32);  // The others round partial sums to 16 bits.
  prefer(lt::kAlignmentA, align.b());
  prefer(lt::kAlignmentB, align.a());
  prefer(lt::kAlignmentC, align.out());
  prefer(lt::kAlignmentD, align.out());

  std::array<lt::Choice, kMostLibraryChoices> choices{};
  int found = 0;
  GT_RETURN_IF_ERROR(Check(
      api.GetHeuristic(handle, &matmul.description, &matmul.first, &matmul.second, &matmul.out,
                       &matmul.out, &preference, choice + 1, choices.data(), &found),
      "cuBLASLt's heuristic"));
  if (choice >= found) return Unmet("cuBLASLt has only {} choices", found);
  return choices[choice].algorithm;
}

class MatmulKernel final : public LibraryKernel {
 public:
  MatmulKernel(Gpu& gpu, void* handle, const v1::Problem& problem, const lt::Algorithm& algorithm)
      : gpu_(gpu),
        handle_(handle),
        spec_(*GemmSpec::Of(problem)),
        align_(problem.align()),
        algorithm_(algorithm) {}

  Status Run(const Call& call) const override {
    const Matmul matmul(spec_, call);
    GT_RETURN_IF_ERROR(matmul.status());
    const RelaxedCapture relaxed(gpu_.api());  // The library loads a kernel at its first use.
    const Gpu::Current current(gpu_);
    const auto multiply = [&](const lt::Algorithm* algorithm) {
      constexpr float kOne = 1;
      constexpr float kZero = 0;
      void* const out = call.operands[v1::SLOT_OUT].data;
      return Library()->Matmul(handle_, &matmul.description, &kOne, call.operands[v1::SLOT_B].data,
                               &matmul.first, call.operands[v1::SLOT_A].data, &matmul.second,
                               &kZero, out, &matmul.out, out, &matmul.out, algorithm,
                               call.workspace, call.workspace_bytes, call.stream);
    };
    if (multiply(&algorithm_) == 0) return OkStatus();
    // The choice does not suit this call's rows, workspace, or the address of its bias.
    GT_ASSIGN_OR_RETURN(const lt::Algorithm other,
                        Choose(handle_, matmul, align_, 0, call.workspace_bytes));
    return Check(multiply(&other), "cublasLtMatmul");
  }

 private:
  Gpu& gpu_;
  void* handle_;
  GemmSpec spec_;
  v1::Alignment align_;
  lt::Algorithm algorithm_;
};

}  // namespace

int64_t CublasLtVersion() {
  return Library().ok() ? static_cast<int64_t>(Library()->GetVersion()) : 0;
}

StatusOr<std::unique_ptr<LibraryKernel>> CublasLt::Load(const v1::LibraryCall& call,
                                                        int64_t workspace_bytes) {
  GT_RETURN_IF_ERROR(Library().status());
  GT_ASSIGN_OR_RETURN(const v1::Problem problem, LibraryProblemOf(call, "cuBLASLt"));

  const RelaxedCapture relaxed(gpu_.api());
  const Gpu::Current current(gpu_);
  const std::lock_guard lock(mutex_);
  if (handle_ == nullptr) GT_RETURN_IF_ERROR(Check(Library()->Create(&handle_), "cublasLtCreate"));
  const Matmul typical(*GemmSpec::Of(problem), TypicalCall(problem));
  GT_ASSIGN_OR_RETURN(const lt::Algorithm algorithm,
                      Choose(handle_, typical, problem.align(), call.choice(), workspace_bytes));
  return std::make_unique<MatmulKernel>(gpu_, handle_, problem, algorithm);
}

}  // namespace gemmtune::cuda
