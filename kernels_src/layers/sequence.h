// A layer as a sequence of steps, of which the GEMMs are left to other families:
//
//   [normalize] -> GEMMs -> [gate | add the residual]
//   [route] -> gather -> GEMMs -> [gate] -> GEMM -> combine
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "kernels_src/framework/family.h"
#include "kernels_src/framework/plan_builder.h"

namespace gemmtune::layers {

struct GemmStep {
  std::string name;  // Steps of one name have equal problems, and share a candidate.
  v1::Problem problem;
  std::map<v1::Slot, View> operands;  // It says where the layer has each operand of the problem.
};

struct Sequence {
  // Each launch is of StepsSource.
  std::vector<std::variant<v1::Launch, GemmStep>> steps;
  int64_t rows_of_token = 1;  // The GEMMs have this many rows for each of the call's.
  int64_t workspace_bytes = 0;
  double micros = 0;  // This is the estimate for the launches.

  // With `fused`, one GEMM does all that a kernel might fuse. It has no steps if that is no
  // different from the problem itself, or from the other sequence.
  static Sequence Of(const Target& target, bool fused);
};

Source StepsSource(const v1::Problem& problem);

}  // namespace gemmtune::layers
