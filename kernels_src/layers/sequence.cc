#include "kernels_src/layers/sequence.h"

#include <bit>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/layers/params.cuh"
#include "kernels_src/steps/step.h"
#include "ops/experts.h"
#include "ops/row_range.h"

namespace gemmtune::layers {
namespace {

constexpr int64_t kElementBytes = 2;
// Up to this many, each block of the gather finds its own row, which saves two launches.
constexpr int64_t kMostUnroutedPicks = 1024;
// Each block that sorts picks reads the counts of all the others.
constexpr int64_t kMostRouteBlocks = 32;
// A block's sum has a word for each wave.
constexpr int64_t kSumWords = kBlockThreads / kWarpThreads;

struct StepKernel {
  const char* path;
  const char* entry;
  bool activates = false;
};

constexpr const char* kDispatchPath = "kernels_src/layers/dispatch.cu";
constexpr StepKernel kNormalizeStep = {"kernels_src/layers/normalize.cu", "layer_normalize"};
constexpr StepKernel kFinishStep = {"kernels_src/layers/finish.cu", "layer_finish", true};
constexpr StepKernel kCountStep = {kDispatchPath, "layer_count"};
constexpr StepKernel kRouteStep = {kDispatchPath, "layer_route"};
constexpr StepKernel kScatterStep = {kDispatchPath, "layer_scatter"};
constexpr StepKernel kGatherStep = {kDispatchPath, "layer_gather"};
constexpr StepKernel kCombineStep = {"kernels_src/layers/combine.cu", "layer_combine"};

class SequenceBuilder {
 public:
  SequenceBuilder(const Target& target, int64_t rows_of_token)
      : target_(target), problem_(target.problem) {
    sequence_.rows_of_token = rows_of_token;
  }

  Sequence Linear(const GemmSpec& spec, Fusion fusion) && {
    v1::Problem whole = problem_;
    whole.clear_norm();
    if (!spec.fused() || fusion == Fusion::kScatter || (fusion == Fusion::kAll && !spec.norm))
      return {};
    if (fusion == Fusion::kActivation && spec.parts() == 1 && !spec.residual) return {};
    if (spec.gated || fusion == Fusion::kNothing) activation_ = problem_.activation();
    const View tokens = spec.norm ? AddNormalize(spec.k) : View::Of(v1::SLOT_A);
    if (spec.norm) whole.mutable_align()->set_a(kFullAlignment);
    if (fusion != Fusion::kAll) {
      AddEachPart(spec, whole, tokens);
      return std::move(sequence_);
    }
    GemmStep step{"gemm", whole, {{v1::SLOT_A, tokens}}};
    for (const Operand& operand : GemmSpec::Of(whole)->Operands())
      step.operands.try_emplace(operand.slot, View::Of(operand.slot));
    sequence_.steps.emplace_back(std::move(step));
    return std::move(sequence_);
  }

  Sequence Mixture(const Experts& layer, Fusion fusion) && {
    const bool scatters = fusion == Fusion::kScatter;
    const bool fused = fusion == Fusion::kAll || scatters;
    if (fusion == Fusion::kNothing || (fused && problem_.bias())) return {};
    if (scatters && (!Routes() || !problem_.quantize())) return {};
    activation_ = problem_.activation();
    const View counts = {Reserve(layer.count * sizeof(int64_t))};
    const v1::Pointer row_experts = Reserve(MostRows() * sizeof(uint32_t));
    const v1::Pointer places = Reserve(MostRows() * sizeof(int32_t));
    const Routing routing{.ids = v1::SLOT_IDS,
                          .int32_ids = ScalarAt(LayerScalars::kInt32Ids),
                          .picks = FromRows(1, layer.top_k),
                          .top_k = layer.top_k,
                          .experts = layer.count,
                          .counts = counts.data,
                          .places = places};
    // The results of down take the place of the gathered tokens.
    const View outer = ReserveRows(layer.hidden);
    const View inner = ReserveRows(layer.width);
    const auto add_gemm = [&](const char* name, int part, const View& in,
                              const View& out) -> GemmStep& {
      return std::get<GemmStep>(
          sequence_.steps.emplace_back(GemmStep{name,
                                                Experts::PartOf(problem_, part),
                                                {{v1::SLOT_A, in},
                                                 {v1::SLOT_B, View::Of(kWeightSlots[part])},
                                                 {v1::SLOT_OUT, out},
                                                 {v1::SLOT_ROW_COUNTS, counts}}}));
    };

    if (Routes()) AddRoute(layer, routing, row_experts);
    if (!scatters) AddGather(layer, routing, outer, row_experts);
    if (fused) {
      GemmStep& both = add_gemm("gate", 0, scatters ? View::Of(v1::SLOT_A) : outer, inner);
      if (scatters) {
        both.problem.set_top_k(layer.top_k);
        both.problem.mutable_align()->set_a(problem_.align().a());
        both.operands[v1::SLOT_IDS] = {places};
      }
      both.problem.set_op(v1::OPERATION_GATED);
      both.problem.set_activation(problem_.activation());
      both.operands[v1::SLOT_B2] = View::Of(v1::SLOT_B2);
    } else {
      const View up = ReserveRows(layer.width);
      add_gemm("gate", 0, outer, inner);
      add_gemm("gate", 1, outer, up);
      AddFinish(inner, up, inner, layer.width, /*gated=*/true, row_experts);
    }
    add_gemm("down", Experts::kDown, inner, outer);
    AddStep(kCombineStep, PiecesOfRows(RunsOf(layer.hidden), kBlockThreads), layer.hidden,
            CombineParams{.routing = routing,
                          .rows = outer,
                          .bias = v1::SLOT_BIAS3,
                          .shares = v1::SLOT_SHARES,
                          .half_shares = ScalarAt(LayerScalars::kHalfShares),
                          .out = v1::SLOT_OUT,
                          .tokens = FromRows(),
                          .columns = layer.hidden});
    return std::move(sequence_);
  }

 private:
  static int64_t RunsOf(int64_t columns) { return CeilDiv(columns, kRunElements); }

  int64_t MostRows() const {
    return RowRange::Of(problem_.shape(0)).most * sequence_.rows_of_token;
  }

  bool Routes() const { return MostRows() > kMostUnroutedPicks; }

  v1::Pointer Reserve(int64_t bytes) {
    const v1::Pointer place = gemmtune::Reserve(scratch_, bytes);
    sequence_.workspace_bytes = scratch_.workspace_bytes().addend();
    return place;
  }

  View ReserveRows(int64_t columns) {
    const int64_t pitch = RoundUp(columns * kElementBytes, kFullAlignment);
    return {Reserve(MostRows() * pitch), Constant(pitch), Constant(0)};
  }

  // The step reads and writes `moved_columns` for each row of the GEMMs.
  template <typename Params>
  void AddStep(const StepKernel& kernel, const v1::Integer& blocks, int64_t moved_columns,
               const Params& params, int64_t shared_words = 0, int threads = kBlockThreads) {
    constexpr double kCpuBytesOfMicro = 4e3;
    const v1::Device& device = target_.device;
    const bool on_cpu = device.backend() == v1::BACKEND_CPU;
    v1::Launch& launch = on_cpu ? AddLaunch(scratch_, kernel.entry)
                                : portable::AddGpuLaunch(scratch_, device, kernel.entry, threads);
    *launch.add_grid() = blocks;
    launch.set_shared_bytes(shared_words * int64_t{sizeof(uint32_t)});
    AddParams(launch, params);
    sequence_.steps.emplace_back(
        LaunchStep{kernel.path, kernel.activates ? activation_ : v1::ACTIVATION_UNSPECIFIED,
                   std::move(launch)});
    const double bytes =
        1.0 * kElementBytes * moved_columns * problem_.shape(0) * sequence_.rows_of_token;
    sequence_.micros += on_cpu ? bytes / kCpuBytesOfMicro : steps::StepMicros(device, bytes);
  }

  View AddNormalize(int64_t k) {
    // Few tokens want all the threads that they can use, and many want all the bytes in flight.
    constexpr int64_t kManyTokens = 512;
    constexpr int kLeastThreads = 64;
    const auto filled = static_cast<int>(std::bit_ceil<uint64_t>(CeilDiv(RunsOf(k), kHeldRuns)));
    const int threads =
        MostRows() < kManyTokens ? kBlockThreads : std::clamp(filled, kLeastThreads, kBlockThreads);
    View out = ReserveRows(k);
    AddStep(kNormalizeStep, FromRows(), 2 * k,
            NormalizeParams{.tokens = v1::SLOT_A,
                            .weight = v1::SLOT_NORM,
                            .out = out,
                            .k = k,
                            .eps = ScalarAt(LayerScalars::kEps),
                            .threads = threads},
            kSumWords, threads);
    return out;
  }

  // With `row_experts` it adds the experts' biases, and to a result in f32 the layer's own.
  void AddFinish(const View& first, const View& second, const View& out, int64_t columns,
                 bool gated, const v1::Pointer& row_experts = {}) {
    const bool adds_biases = row_experts.has_workspace_offset() || in_f32_;
    const auto bias = [&](v1::Slot slot) { return adds_biases ? PointerTo(slot) : v1::Pointer(); };
    AddStep(kFinishStep, PiecesOfRows(sequence_.rows_of_token * RunsOf(columns), kBlockThreads),
            3 * columns,
            FinishParams{.first = first,
                         .second = second,
                         .out = out,
                         .rows = FromRows(1, sequence_.rows_of_token),
                         .columns = columns,
                         .gated = gated,
                         .first_is_f32 = in_f32_,
                         .first_bias = bias(v1::SLOT_BIAS),
                         .second_bias = bias(v1::SLOT_BIAS2),
                         .row_experts = row_experts,
                         .experts = problem_.groups()});
  }

  void AddGather(const Experts& layer, const Routing& routing, const View& rows,
                 const v1::Pointer& row_experts) {
    const GatherParams gather{.routing = routing,
                              .tokens = v1::SLOT_A,
                              .rows = rows,
                              .columns = layer.hidden,
                              .row_experts = row_experts};
    if (Routes()) return AddStep(kScatterStep, FromRows(), layer.hidden, gather);
    AddStep(kGatherStep, FromRows(1, layer.top_k, 1), layer.hidden, gather,
            std::max(layer.count + 1, kSumWords));
  }

  void AddRoute(const Experts& layer, const Routing& routing, const v1::Pointer& row_experts) {
    const int64_t blocks = std::min(CeilDiv(MostRows(), kRouteThreads), kMostRouteBlocks);
    const RouteParams route{.routing = routing,
                            .blocks = blocks,
                            .block_counts = Reserve(blocks * layer.count * sizeof(uint32_t)),
                            .row_experts = row_experts};
    AddStep(kCountStep, Constant(blocks), 0, route, layer.count + 1, kRouteThreads);
    AddStep(kRouteStep, Constant(blocks), 0, route, 2 * layer.count, kRouteThreads);
  }

  // Each matrix of weights gets a GEMM of its own.
  void AddEachPart(const GemmSpec& spec, const v1::Problem& whole, const View& tokens) {
    constexpr std::array kNames = {"first", "second", "third"};
    const bool activates = activation_ != v1::ACTIVATION_UNSPECIFIED;
    const bool finishes = activates || spec.residual;
    in_f32_ = activates && !spec.gated;
    std::vector<View> results;
    std::map<int64_t, std::string> names;
    for (int part = 0; part < spec.parts(); ++part) {
      const GemmSpec own = spec.Part(part);
      const int64_t halves = in_f32_ ? 2 * RoundUp(own.n, kRunElements) : own.n;
      results.push_back(finishes ? ReserveRows(halves) : View::Of(kResultSlots[part]));
      v1::Problem problem = PlainProblemOf(whole, v1::OPERATION_GEMM, own.m, own.n, own.k);
      if (!activates) problem.set_activation(problem_.activation());
      if (in_f32_) {
        problem.set_out_dtype(v1::DATA_TYPE_F32);
        problem.clear_bias();
      }
      if (finishes) problem.mutable_align()->set_out(kFullAlignment);
      sequence_.steps.emplace_back(GemmStep{names.try_emplace(own.n, kNames[part]).first->second,
                                            problem,
                                            {{v1::SLOT_A, tokens},
                                             {v1::SLOT_B, View::Of(kWeightSlots[part])},
                                             {v1::SLOT_BIAS, View::Of(kBiasSlots[part])},
                                             {v1::SLOT_OUT, results.back()}}});
    }
    if (!finishes) return;
    results.push_back(spec.residual ? View::Of(v1::SLOT_RESIDUAL) : View());
    AddFinish(results[0], results[1], View::Of(v1::SLOT_OUT), spec.n, spec.gated);
  }

  const Target& target_;
  const v1::Problem& problem_;
  Sequence sequence_;
  v1::Activation activation_ = v1::ACTIVATION_UNSPECIFIED;  // The finishing step applies this one.
  // The GEMM leaves its sums in f32, as a layer's tolerance allows no rounding before its
  // activation.
  bool in_f32_ = false;
  v1::Plan scratch_;  // The plan builder's functions work on it.
};

}  // namespace

Sequence Sequence::Of(const Target& target, Fusion fusion) {
  if (const auto layer = Experts::Of(target.problem))
    return SequenceBuilder(target, layer->top_k).Mixture(*layer, fusion);
  const std::optional<GemmSpec> spec = GemmSpec::Of(target.problem);
  return spec.has_value() ? SequenceBuilder(target, 1).Linear(*spec, fusion) : Sequence();
}

Source LaunchStep::SourceFor(const v1::Problem& layer) const {
  return EmbeddedKernel(path, {{"TYPE", layer.dtype()}, {"ACTIVATION", activation}});
}

}  // namespace gemmtune::layers
