// What the CPU's families share: their arguments, their grid and their model of a processor.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels_src/framework/gemm_family.h"
#include "kernels_src/gemm/cpu/params.cuh"
#include "ops/gemm_spec.h"

namespace gemmtune::cpu {

// A typical server core. Estimates only rank candidates, so these need not be this processor's.
constexpr double kCyclesPerMicro = 3000;
constexpr double kWakeThreadsMicros = 5;

inline int Threads(const Target& target) { return std::max(target.device.multiprocessors(), 1); }

// Returns the time of a launch whose blocks share `cycles` of work evenly.
inline double Micros(const Target& target, double cycles, double blocks) {
  return cycles / blocks * std::ceil(blocks / Threads(target)) / kCyclesPerMicro +
         (blocks > 1 ? kWakeThreadsMicros : 0);
}

// A processor's vector registers.
struct Vectors {
  int lanes = 0;  // The floats in one.
  int registers = 0;

  static Vectors Of(const v1::Device& device);
};

// The parameters that every candidate has, besides `persistent` and `split_k`.
struct Tiling {
  int block_m = 0;
  int block_n = 0;
  int block_k = 0;
  int micro_m = 0;  // The accumulators that are held in registers.
  int micro_n = 0;

  static Tiling Of(const Config& config);
  Config ToConfig(bool persistent) const;

  // Returns how many tiles there can be, given the call's rows.
  v1::Integer MostTiles(const GemmSpec& spec) const;
  Params ParamsOf(const GemmSpec& spec, const View& parts = {}, int split_k = 1) const;
};

// A family whose kernel takes the Params of params.cuh, and is named as the family is. Block
// sizes are arguments, so that a sweep compiles few binaries.
class TiledFamily : public GemmFamily {
 public:
  explicit TiledFamily(std::string name);

  double Estimate(const Target& target, const Config& config) const final;
  v1::Plan MakePlan(const Target& target, const Config& config) const final;

 protected:
  // The file at `path`, with the definitions that the shared parts need.
  static Source SourceAt(const std::string& path, const Target& target, const Config& config);

 private:
  std::vector<Config> Enumerate(const Target& target, const GemmSpec& spec) const final;
  virtual std::vector<Config> CandidatesFor(const GemmSpec& spec, Vectors vectors) const = 0;

  virtual int64_t ScratchFloats(const Tiling& tiling) const = 0;

  // What one thread spends on each element of K, for a tile of this size.
  virtual double CyclesPerStep(const Tiling& tiling, int64_t rows, int64_t columns,
                               Vectors vectors) const = 0;
};

}  // namespace gemmtune::cpu
