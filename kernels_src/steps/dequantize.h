// A step ahead of a GEMM of MX operands: it dequantizes them into the workspace as rows of bf16,
// which holds each scaled value exactly. For NVIDIA's GPUs from sm_80 on.
#pragma once

#include "kernels_src/framework/family.h"
#include "kernels_src/steps/params.cuh"
#include "kernels_src/steps/realign.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

// What is left to do behind the step.
GemmSpec DequantizedSpec(const GemmSpec& mx);

Source DequantizeSource(const GemmSpec& mx);

// Appends the launch, and says where the GEMM finds its operands. They are fully aligned, but for
// tokens that are bf16 already, which stay the caller's.
Inputs AddDequantize(v1::Plan& plan, const Target& target, int binary);

// Returns microseconds.
double DequantizeEstimate(const Target& target);

using steps::kDequantizeThreads;
constexpr int kDequantizeGroup = 16;  // A thread takes this many elements.

// Describes A or B to a kernel that dequantizes it to `expanded`.
steps::Quantized QuantizedOperand(const v1::Problem& problem, v1::Slot slot,
                                  const v1::Pointer& expanded);

}  // namespace gemmtune
