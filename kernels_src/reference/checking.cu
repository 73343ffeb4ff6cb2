// The kernels that make inputs, work out the right answer and compare a candidate's with it. They
// are one binary for every problem, and share only the number conversions with the families.
#include "kernels_src/reference/elements.cuh"
#include "kernels_src/reference/multiply.cuh"

namespace reference {

KERNEL(fill, FillParameters, Fill, kGpuThreads)
KERNEL(digest, DigestParameters, Digest, kGpuThreads)
KERNEL(compare, CompareParameters, Compare, kGpuThreads)
KERNEL(invert, InvertParameters, Invert, kGpuInvertThreads)
KERNEL(multiply, MultiplyParameters, Multiply, kGpuThreads, 2)

}  // namespace reference
