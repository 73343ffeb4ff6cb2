// A layer as a sequence of steps, of which the GEMMs are left to other families:
//
//   [normalize] -> GEMMs -> [gate | add the residual]
//   gather | count, route and scatter -> GEMMs -> [gate] -> GEMM -> combine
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

// A launch between the GEMMs. These have several small sources, so that a sweep waits for short
// compiles only, and a new activation needs just one.
struct LaunchStep {
  const char* path;  // Its source is here.
  v1::Activation activation;
  v1::Launch launch;

  Source SourceFor(const v1::Problem& layer) const;
};

// What the GEMMs of a sequence do beside their products and biases.
enum class Fusion {
  kNothing,     // The vendor's library can run them.
  kActivation,  // Each matrix of weights still has its own GEMM.
  kAll,         // One GEMM does all that a kernel might fuse.
  kScatter,  // The first GEMM of experts also sends the tokens to their rows, as it quantizes them.
};

struct Sequence {
  std::vector<std::variant<LaunchStep, GemmStep>> steps;
  int64_t rows_of_token = 1;  // The GEMMs have this many rows for each of the call's.
  int64_t workspace_bytes = 0;
  double micros = 0;  // This is the estimate for the launches.

  // It has no steps if it would be no different from the problem itself, or from another sequence.
  static Sequence Of(const Target& target, Fusion fusion);
};

}  // namespace gemmtune::layers
