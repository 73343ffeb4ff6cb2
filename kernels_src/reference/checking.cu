// The kernels that make inputs, work out the right answer and compare a candidate's with it. One
// binary serves every problem without a quantized Format or an activation. They share only the
// number conversions and the activations with the families.
#include "kernels_src/reference/elements.cuh"
#include "kernels_src/reference/layers.cuh"
#include "kernels_src/reference/multiply.cuh"
