#include "client/launcher/layer_operands.h"

#include <bit>
#include <bitset>
#include <cfloat>
#include <cmath>

#include "client/launcher/operands.h"
#include "client/launcher/stored.h"

namespace gemmtune {
namespace {

// Places a layer's operands, and knows which those were.
class LayerPlacer {
 public:
  LayerPlacer(const gemmtune_problem& problem, Purpose purpose, Request& request)
      : problem_(problem),
        id_(request.id),
        call_(request.call),
        needed_(purpose == Purpose::kLaunch && request.has_result()) {}

  Status Rows(v1::Slot slot, int64_t width, gemmtune_strides strides) {
    return Add({slot, ElementBytes(id_.dtype), 1, problem_.m, width}, strides);
  }

  Status Run(v1::Slot slot, int64_t element_bytes, int64_t count) {
    return Add({slot, element_bytes, 1, 1, count}, {});
  }

  // Places the weights of one part, and its bias.
  Status Part(int part, int64_t n, int64_t k) {
    if ((id_.flags & GEMMTUNE_BIAS) != 0)
      GT_RETURN_IF_ERROR(Run(kBiasSlots[part], ElementBytes(id_.dtype), id_.batches * n));
    const Stored weights{kWeightSlots[part], ElementBytes(id_.dtype), id_.batches, n, k};
    const gemmtune_strides strides = std::array{problem_.b, problem_.b2, problem_.b3}[part];
    if (id_.weights == 0) return Add(weights, strides);
    placed_.set(weights.slot);
    return PlacePackedWeights(id_, weights.slot, n, k, strides, needed_, call_);
  }

  Status RefuseOthers() const {
    for (int slot = v1::SLOT_A; slot <= v1::Slot_MAX; ++slot) {
      if (placed_[slot] || call_.operands[slot].data == nullptr) continue;
      return Refuse(static_cast<v1::Slot>(slot),
                    "{} is given, but the problem's op and flags do not call for it");
    }
    return OkStatus();
  }

 private:
  Status Add(const Stored& operand, gemmtune_strides strides) {
    placed_.set(operand.slot);
    return Place(operand, strides, needed_, call_);
  }

  const gemmtune_problem& problem_;
  const ProblemKey& id_;
  Call& call_;
  bool needed_;
  std::bitset<v1::Slot_ARRAYSIZE> placed_;
};

Status PlaceLinears(const gemmtune_problem& problem, ProblemKey& id, LayerPlacer& place) {
  const auto [first, second, third] = problem.widths;
  const auto fits = [&](int64_t width, int64_t least) {
    return width >= least && width <= problem.n;
  };
  if (!fits(first, 1) || !fits(second, 1) || !fits(third, 0) ||
      first + second + third != problem.n) {
    return BadInput("widths are {}, {} and {}, but two or three must add up to n, which is {}",
                    first, second, third, problem.n);
  }
  id.fifth = third << 32 | second;
  const std::array strides = {problem.out, problem.out2, problem.out3};
  for (int part = 0; part < kMostParts && problem.widths[part] != 0; ++part) {
    GT_RETURN_IF_ERROR(place.Part(part, problem.widths[part], id.k));
    GT_RETURN_IF_ERROR(place.Rows(kResultSlots[part], problem.widths[part], strides[part]));
  }
  return OkStatus();
}

Status PlaceExperts(const gemmtune_problem& problem, Request& request, LayerPlacer& place) {
  ProblemKey& id = request.id;
  if (problem.top_k < 0) return BadInput("top_k is {}, but must be at least 1", problem.top_k);
  // The key has one size of group, and down's rows are of another length than the others'.
  if (problem.group_size == GEMMTUNE_WHOLE_ROW)
    return BadInput("group_size is GEMMTUNE_WHOLE_ROW, but that of experts must be 32, 64 or 128");
  id.fifth = std::max(problem.top_k, 1);
  const bool int32_ids = (problem.flags & GEMMTUNE_INT32_IDS) != 0;
  const bool half_shares = (problem.flags & GEMMTUNE_HALF_SHARES) != 0;
  request.call.scalars[LayerScalars::kInt32Ids] = int32_ids;
  request.call.scalars[LayerScalars::kHalfShares] = half_shares;
  GT_RETURN_IF_ERROR(place.Run(v1::SLOT_IDS, int32_ids ? 4 : 8, problem.m * id.fifth));
  GT_RETURN_IF_ERROR(place.Run(v1::SLOT_SHARES, half_shares ? 2 : 4, problem.m * id.fifth));
  GT_RETURN_IF_ERROR(place.Part(0, id.n, id.k));
  GT_RETURN_IF_ERROR(place.Part(1, id.n, id.k));
  GT_RETURN_IF_ERROR(place.Part(2, id.k, id.n));
  return place.Rows(v1::SLOT_OUT, id.k, problem.out);
}

Status PlaceOneResult(const gemmtune_problem& problem, const ProblemKey& id, LayerPlacer& place) {
  GT_RETURN_IF_ERROR(place.Part(0, id.n, id.k));
  if (id.op == GEMMTUNE_GATED) GT_RETURN_IF_ERROR(place.Part(1, id.n, id.k));
  if ((id.flags & GEMMTUNE_RESIDUAL) != 0)
    GT_RETURN_IF_ERROR(place.Rows(v1::SLOT_RESIDUAL, id.n, problem.residual));
  return place.Rows(v1::SLOT_OUT, id.n, problem.out);
}

}  // namespace

// What the key holds, such as a flag or a layout that the operation lacks, is refused with its
// series.
[[gnu::noinline]] Status PlaceLayer(const gemmtune_problem& problem, Purpose purpose,
                                    Request& request) {
  ProblemKey& id = request.id;
  Call& call = request.call;
  if (id.op != GEMMTUNE_GEMM && id.op < GEMMTUNE_LINEARS) {
    return BadInput(
        "an activation, a norm, a residual or an operand of a layer is given, but the problem's op "
        "does not call for it");
  }
  if (id.n == 0 || id.k == 0)
    return BadInput("n and k are {} and {}, but a layer's are at least 1", id.n, id.k);
  // A lowered layer writes its product before it reads the residual.
  const void* const residual = call.operands[v1::SLOT_RESIDUAL].data;
  if (purpose == Purpose::kLaunch && request.has_result() && residual != nullptr &&
      residual == call.operands[v1::SLOT_OUT].data)
    return BadInput("residual is out, but the result may overlap no other operand");
  LayerPlacer place(problem, purpose, request);
  GT_RETURN_IF_ERROR(place.Rows(v1::SLOT_A, id.k, problem.a));
  if ((id.flags & GEMMTUNE_NORM) != 0) {
    const auto eps = static_cast<float>(problem.eps);
    if (!(eps >= 0) || std::isinf(eps))
      return BadInput("eps is {}, but must be finite and at least 0", problem.eps);
    // The default is zero, which would turn a row of zeros, such as padding, into NaNs.
    call.scalars[LayerScalars::kEps] = std::bit_cast<uint32_t>(std::max(eps, FLT_MIN));
    GT_RETURN_IF_ERROR(place.Run(v1::SLOT_NORM, ElementBytes(id.dtype), id.k));
  }
  GT_RETURN_IF_ERROR(id.op == GEMMTUNE_LINEARS   ? PlaceLinears(problem, id, place)
                     : id.op == GEMMTUNE_EXPERTS ? PlaceExperts(problem, request, place)
                                                 : PlaceOneResult(problem, id, place));
  id.align_a = AlignmentOf(call, v1::SLOT_A);
  id.align_b = AlignmentOf(call, v1::SLOT_B, v1::SLOT_B2, v1::SLOT_B3);
  id.align_out = AlignmentOf(call, v1::SLOT_OUT, v1::SLOT_OUT2, v1::SLOT_OUT3, v1::SLOT_RESIDUAL);
  return place.RefuseOthers();
}

}  // namespace gemmtune
