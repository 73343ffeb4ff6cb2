#include "runtime/executable.h"

#include <algorithm>

#include "base/hash.h"
#include "base/text.h"
#include "ops/names.h"
#include "ops/problem.h"
#include "runtime/launch_step.h"
#include "runtime/needs.h"

namespace gemmtune {
namespace {

class MemsetStep final : public LoadedStep {
 public:
  static StatusOr<std::unique_ptr<LoadedStep>> Load(Driver& driver, const v1::Memset& memset) {
    GT_ASSIGN_OR_RETURN(const Address target, Address::From(memset.target()));
    GT_ASSIGN_OR_RETURN(const Formula bytes, Formula::From(memset.bytes()));
    return std::make_unique<MemsetStep>(driver, target, bytes, memset.value());
  }

  MemsetStep(Driver& driver, Address target, Formula bytes, uint8_t value)
      : driver_(driver), target_(target), bytes_(bytes), value_(value) {}

  Status Run(const Call& call) const override {
    return driver_.Memset(target_.For(call), value_, bytes_.For(call), call.stream);
  }

 private:
  Driver& driver_;
  Address target_;
  Formula bytes_;
  uint8_t value_;
};

// Runs the library on a part of a layer.
class LibraryPartStep final : public LoadedStep {
 public:
  static StatusOr<std::unique_ptr<LoadedStep>> Load(Driver& driver, const v1::LibraryCall& library,
                                                    int64_t workspace_bytes) {
    auto step = std::make_unique<LibraryPartStep>();
    step->workspace_offset_ = library.workspace_offset();
    if (step->workspace_offset_ < 0 || step->workspace_offset_ > workspace_bytes) {
      return BadInput("the library's workspace starts at byte {} of {}", step->workspace_offset_,
                      workspace_bytes);
    }
    for (const v1::Binding& binding : library.operands()) {
      if (!v1::Slot_IsValid(binding.slot())) return BadInput("a binding names no known operand");
      Bound& bound = step->operands_.emplace_back(Bound{.slot = binding.slot()});
      GT_ASSIGN_OR_RETURN(bound.data, Address::From(binding.data()));
      GT_ASSIGN_OR_RETURN(bound.pitch, Formula::From(binding.pitch()));
      GT_ASSIGN_OR_RETURN(bound.batch_stride, Formula::From(binding.batch_stride()));
    }
    GT_ASSIGN_OR_RETURN(step->kernel_,
                        driver.LoadLibrary(library, workspace_bytes - step->workspace_offset_));
    return step;
  }

  Status Run(const Call& call) const override {
    Call part{.rows = call.rows,
              .workspace = static_cast<std::byte*>(call.workspace) + workspace_offset_,
              .workspace_bytes = call.workspace_bytes - workspace_offset_,
              .stream = call.stream};
    for (const auto& [slot, data, pitch, batch_stride] : operands_) {
      part.operands[slot] = {data.For(call), pitch.For(call), batch_stride.For(call)};
    }
    return kernel_->Run(part);
  }

 private:
  struct Bound {
    v1::Slot slot;
    Address data;
    Formula pitch;
    Formula batch_stride;
  };

  std::unique_ptr<LibraryKernel> kernel_;
  std::vector<Bound> operands_;
  int64_t workspace_offset_ = 0;
};

StatusOr<const v1::Binary*> BinaryOf(const v1::Launch& launch, const v1::Plan& plan,
                                     std::span<const v1::Binary> binaries) {
  if (launch.binary() < 0 || launch.binary() >= plan.binaries_size()) {
    return BadInput("a launch names binary {} of {}", launch.binary(), plan.binaries_size());
  }
  const std::string& hash = plan.binaries(launch.binary());
  const auto found = std::ranges::find(binaries, hash, &v1::Binary::hash);
  if (found == binaries.end()) return BadInput("the binary {} is missing", Quoted(hash));
  if (Sha256(found->code()) != hash) {
    return Error(StatusCode::kDataLoss, "the binary {} does not match its hash", Quoted(hash));
  }
  return &*found;
}

StatusOr<std::unique_ptr<LoadedStep>> LoadStep(Driver& driver, const v1::Step& step,
                                               const v1::Plan& plan,
                                               std::span<const v1::Binary> binaries) {
  switch (step.kind_case()) {
    case v1::Step::kLaunch: {
      GT_ASSIGN_OR_RETURN(const v1::Binary* binary, BinaryOf(step.launch(), plan, binaries));
      return LaunchStep::Load(driver, step.launch(), *binary);
    }
    case v1::Step::kMemset:
      return MemsetStep::Load(driver, step.memset());
    case v1::Step::kLibrary:
      return step.library().operands().empty()
                 ? driver.LoadLibrary(step.library(), plan.workspace_bytes().addend())
                 : LibraryPartStep::Load(driver, step.library(), plan.workspace_bytes().addend());
    default:
      return BadInput("a step is of no known kind");
  }
}

}  // namespace

StatusOr<std::unique_ptr<Executable>> Executable::Load(Driver& driver, const v1::Plan& plan,
                                                       std::span<const v1::Binary> binaries) {
  GT_RETURN_IF_ERROR(CheckNeeds(plan.needs(), driver.device()));
  if (plan.steps().empty()) return BadInput("the plan has no steps");
  std::unique_ptr<Executable> executable(new Executable);
  executable->needs_ = plan.needs();
  GT_ASSIGN_OR_RETURN(executable->workspace_bytes_, Formula::From(plan.workspace_bytes()));
  for (const v1::Spacing& spacing : plan.needs().spacings()) {
    GT_RETURN_IF_ERROR(executable->Assume(spacing));
  }
  for (const v1::Step& step : plan.steps()) {
    GT_ASSIGN_OR_RETURN(executable->steps_.emplace_back(), LoadStep(driver, step, plan, binaries));
    executable->uses_library_ |= step.has_library();
  }
  for (const v1::Plan& alternate : plan.alternates()) {
    if (!alternate.alternates().empty()) return BadInput("an alternate plan has alternates");
    StatusOr<std::unique_ptr<Executable>> loaded = Load(driver, alternate, binaries);
    // The plan's own steps are right wherever an alternate cannot run.
    if (absl::IsFailedPrecondition(loaded.status())) continue;
    auto& place =
        alternate.stand_in() ? executable->stand_in_ : executable->alternates_.emplace_back();
    GT_ASSIGN_OR_RETURN(place, std::move(loaded));
  }
  return executable;
}

const Executable& Executable::For(int64_t rows) const {
  for (const std::unique_ptr<Executable>& alternate : alternates_) {
    if (Holds(alternate->needs_.rows(), rows)) return *alternate;
  }
  return *this;
}

const Executable* Executable::StandInFor(int64_t rows) const {
  const bool holds = stand_in_ != nullptr && Holds(stand_in_->needs_.rows(), rows);
  return holds ? stand_in_.get() : nullptr;
}

Status Executable::Assume(const v1::Spacing& spacing) {
  const auto add = [&](const v1::Integer& distance, const v1::Integer& value) -> Status {
    GT_ASSIGN_OR_RETURN(const Formula actual, Formula::From(distance));
    GT_ASSIGN_OR_RETURN(const Formula assumed, Formula::From(value));
    assumptions_.push_back({spacing.operand(), actual, assumed});
    return OkStatus();
  };
  v1::Integer distance;
  distance.set_pitch(spacing.operand());
  if (spacing.has_pitch()) GT_RETURN_IF_ERROR(add(distance, spacing.pitch()));
  distance.set_batch_stride(spacing.operand());
  return spacing.has_batch_stride() ? add(distance, spacing.batch_stride()) : OkStatus();
}

Status Executable::Run(const Call& call) const {
  if (call.rows == 0) return OkStatus();
  if (const Executable& alternate = For(call.rows); &alternate != this) return alternate.Run(call);
  GT_RETURN_IF_ERROR(Check(call));
  for (const std::unique_ptr<LoadedStep>& step : steps_) GT_RETURN_IF_ERROR(step->Run(call));
  return OkStatus();
}

Status Executable::Check(const Call& call) const {
  if (!Holds(needs_.rows(), call.rows)) {
    return Unmet("the plan does not hold for {} rows", call.rows);
  }
  for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT}) {
    const Buffer& buffer = call.operands[slot];
    const int given = CommonAlignment(reinterpret_cast<uintptr_t>(buffer.data) | buffer.pitch |
                                      buffer.batch_stride);
    if (const int needed = AlignmentOf(needs_.align(), slot); given < needed) {
      return Unmet("the plan needs {} aligned to {} bytes, not {}", NameOf(slot), needed, given);
    }
  }
  for (const auto& [slot, actual, assumed] : assumptions_) {
    if (actual.For(call) == assumed.For(call)) continue;
    if (!NeedsContiguous(needs_)) {
      return Unmet("the plan's 32-bit offsets need {} to have a stride of at most {} bytes, not {}",
                   NameOf(slot), assumed.For(call), actual.For(call));
    }
    return Unmet("the plan needs {} to be contiguous, with a stride of {} bytes and not {}",
                 NameOf(slot), assumed.For(call), actual.For(call));
  }
  const int64_t bytes = WorkspaceBytes(call);
  if (bytes > 0 && (call.workspace == nullptr || call.workspace_bytes < bytes ||
                    reinterpret_cast<uintptr_t>(call.workspace) % kWorkspaceAlignment != 0)) {
    return Unmet("the plan needs {} bytes of workspace, aligned to {}", bytes, kWorkspaceAlignment);
  }
  return OkStatus();
}

}  // namespace gemmtune
