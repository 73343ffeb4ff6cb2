// The names that a manifest may use, and what each stands for. Problems must be normalized.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "gemmtune/v1/device.pb.h"
#include "gemmtune/v1/kernel.pb.h"
#include "gemmtune/v1/plan.pb.h"

namespace gemmtune {

struct Variable {
  std::string name;
  int64_t value = 0;
};

// What expressions may use beside the parameters. The row count, `m`, is the first.
std::vector<Variable> VariablesOf(const v1::Problem& problem, const v1::Device& device);

// The names of those variables, and then of the kernel's parameters.
std::vector<std::string> NamesIn(const v1::UserKernel& kernel, const v1::Problem& problem);

// What `args` may name: "a", "m", "a_row_stride".
std::map<std::string, v1::Argument> ArgumentsOf(const v1::Problem& problem);

}  // namespace gemmtune
