// What a Triton kernel's manifest may say beyond those of other kernels. See docs/triton.md.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "gemmtune/v1/kernel.pb.h"
#include "gemmtune/v1/plan.pb.h"

namespace gemmtune {

// ArgumentsOf, with `multiprocessors`, and with the strides of a, b and out along each of their
// extents: "a_m_stride", "a_k_stride".
std::map<std::string, v1::Argument> TritonArgumentsOf(const v1::Problem& problem,
                                                      const v1::Device& device);

// The value of an entry of `args` that is a number: "1" or "0.5".
std::optional<std::variant<int64_t, float>> NumberIn(const std::string& argument);

// The variables in the kernel's expressions, each once.
std::vector<std::string> VariablesUsedBy(const v1::UserKernel& kernel);

// Whether the name may turn out to be one of the kernel's constants or options. Only running its
// module tells for sure, and a client does not do that.
bool MayBeConstantOf(const v1::UserKernel& kernel, const std::string& name);

}  // namespace gemmtune
