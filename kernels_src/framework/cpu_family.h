// What the CPU's families share that each serve one operation.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "kernels_src/framework/family_helpers.h"
#include "kernels_src/gemm/cpu/tiled_family.h"

namespace gemmtune::cpu {

// A family with one binary for each choice of types, which masks every edge.
class PlainFamily : public Family {
 public:
  PlainFamily(std::string name, v1::Operation op, std::string path)
      : name_(std::move(name)), op_(op), path_(std::move(path)) {}

  std::string name() const final { return name_; }

  std::vector<Config> Candidates(const Target& target) const final {
    if (target.device.backend() != v1::BACKEND_CPU || target.problem.op() != op_) return {};
    return CandidatesFor(target);
  }

  std::vector<Source> Sources(const Target& target, const Config& /*config*/) const final {
    return {EmbeddedKernel(path_, {{"IN_TYPE", target.problem.dtype()},
                                   {"OUT_TYPE", target.problem.out_dtype()},
                                   {"LANES", Vectors::Of(target.device).lanes}})};
  }

 private:
  virtual std::vector<Config> CandidatesFor(const Target& target) const = 0;

  std::string name_;
  v1::Operation op_;
  std::string path_;
};

}  // namespace gemmtune::cpu
