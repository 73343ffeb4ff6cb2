// Inputs for one call of an operation, and its results by plain arithmetic in double precision. It
// shares no code with the kernels, nor with the checks that a sweep makes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "base/status.h"
#include "ops/gemm_spec.h"
#include "tests/emulator/tensor.h"

namespace gemmtune {

using Tensors = std::map<v1::Slot, Tensor>;

class Sample {
 public:
  // `problem` is normalized. An awkward sample has gaps between its rows, and whatever else the
  // operation allows: counts out of range, ties, NaNs, extreme scales, a range of experts.
  Sample(v1::Problem problem, const std::string& arch, bool awkward);

  // Before the call.
  const Tensors& tensors() const { return tensors_; }
  const std::array<int64_t, 4>& scalars() const { return scalars_; }

  // An error names the first element of `after` that is wrong, or a byte that should not have
  // changed.
  Status Check(const Tensors& after) const;

 private:
  class Verdict;
  struct Inexact;

  static constexpr float kEps = 0.25;

  void DrawNumbers(Tensor& tensor);
  void DrawRowCounts();
  void DrawMxScales();
  void RoundTokensToFp8();
  void DrawRouting();

  void ExpectProduct(Verdict& verdict) const;
  void ExpectSum(Verdict& verdict) const;
  void ExpectShuffle(Verdict& verdict) const;

  // These are in layer_sample.cc.
  GemmSpec PartSpec(int part) const;
  void DrawIds();
  std::vector<Inexact> Token(int64_t row) const;
  Inexact Rounded(const Inexact& number) const;
  Inexact Product(const std::vector<Inexact>& token, int part, int64_t matrix,
                  int64_t column) const;
  Inexact Gate(const Inexact& gate, const Inexact& up) const;
  void ExpectFused(Verdict& verdict) const;
  void ExpectExperts(Verdict& verdict) const;

  v1::Problem problem_;
  bool awkward_;
  std::mt19937 random_;
  Tensors tensors_;
  std::array<int64_t, 4> scalars_{};
  std::vector<int64_t> row_counts_;
  std::vector<int64_t> ids_;
  std::array<std::vector<double>, kMostParts>
      prepacked_;  // These are the values of prepacked weights.
};

}  // namespace gemmtune
