// The reference for what a layer does between its GEMMs.
#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/reference/portable.cuh"

namespace reference {

DEVICE_FUNCTION float At(const Tensor& tensor, i64 row, i64 col) {
  return Load(tensor.type, RowOf(tensor, 0, row), col);
}

DEVICE_FUNCTION void NormalizeRows(const LayerParameters& p, Place place) {
  for (i64 row = place.block * place.threads + place.thread; row < p.in.rows;
       row += place.blocks * place.threads) {
    double squares = 0;
    for (i64 col = 0; col < p.in.cols; ++col) squares += At(p.in, row, col) * At(p.in, row, col);
    const float factor = InverseRoot(static_cast<float>(squares / p.in.cols) + p.eps);
    for (i64 col = 0; col < p.in.cols; ++col) {
      StoreNumber<kF32>(RowOf(p.out, 0, row), col,
                        At(p.in, row, col) * factor * At(p.other, 0, col));
    }
  }
}

DEVICE_FUNCTION float LayerElement(const LayerParameters& p, i64 row, i64 col) {
  using Step = LayerParameters::Step;
  const bool has_other = p.other.data != nullptr;
  if (p.step == Step::kGate) return Gated<ACTIVATION>(At(p.in, row, col), At(p.other, row, col));
  if (p.step == Step::kActivate)
    return Activated<ACTIVATION>(At(p.in, row, col)) + (has_other ? At(p.other, row, col) : 0);
  float sum = 0;
  for (i64 term = row * p.terms; term < (row + 1) * p.terms; ++term) {
    if (p.indices[term] >= 0)
      sum += At(p.in, p.indices[term], col) * (has_other ? At(p.other, 0, term) : 1);
  }
  return sum;
}

DEVICE_FUNCTION void Layer(const LayerParameters& p, Place place) {
  if (p.step == LayerParameters::Step::kNormalize) return NormalizeRows(p, place);
  ForEachElement(p.out, place, [&](char* row, i64 col, i64 index) {
    StoreNumber<kF32>(row, col, LayerElement(p, index / p.out.cols, col));
  });
}

KERNEL(layer, LayerParameters, Layer, kGpuThreads)

}  // namespace reference
