// The kernels that make inputs, work out the right answer and compare a candidate's with it. They
// are one binary for every operation but mx_gemm, and share only the number conversions with the
// families.
#include "kernels_src/reference/elements.cuh"
#include "kernels_src/reference/multiply.cuh"

namespace reference {

KERNEL(multiply, MultiplyParameters, Multiply<PlainOperands>, kGpuThreads, 2)

}  // namespace reference
