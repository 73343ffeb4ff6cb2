// Seeded random problems, as text.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

namespace gemmtune {

class Draws {
 public:
  explicit Draws(uint32_t seed) : random_(seed) {}

  // Returns a number from 0 to before `count`.
  int64_t Below(int64_t count) { return static_cast<int64_t>(random_() % count); }

  // Each doubling up to `most` is as likely as any other, and a third are multiples of eight.
  int64_t Extent(int64_t most) {
    const int64_t extent = std::llround(std::pow(most, Below(1000) / 1000.0));
    return extent > 8 && Below(3) == 0 ? extent / 8 * 8 : extent;
  }

  std::string Sum(int64_t most_elements) {
    const int rank = 1 + Below(5);
    std::vector<int64_t> shape;
    for (int64_t room = most_elements >> rank; std::ssize(shape) < rank; room /= shape.back()) {
      room = std::max<int64_t>(room, 1) * 2;
      shape.push_back(std::max<int64_t>(Extent(room), 2));
    }
    std::swap(shape[0], shape[Below(rank)]);
    // Mostly every other one, as neighbours would be merged.
    std::vector<int> dims;
    for (int dim = rank > 1 ? Below(2) : 0; dim < rank; dim += Below(6) == 0 ? 1 : 2) {
      dims.push_back(dim);
    }
    const char* const type = kTypes[Below(3)];
    return fmt::format("op=sum shape={} dims={} dtype={}{}", fmt::join(shape, "x"),
                       fmt::join(dims, ","), type, Alignment());
  }

  std::string Shuffle(int64_t most_scores) {
    const int64_t experts = Extent(1024);
    const int64_t tokens = Extent(most_scores / experts);
    const int64_t top_k = std::min(Extent(16), experts);
    const char* const type = kTypes[Below(2)];
    return fmt::format("op=index_shuffle shape={}x{} top_k={} dtype={}{}", tokens, experts, top_k,
                       type, Alignment());
  }

 private:
  static constexpr const char* kTypes[] = {"f32", "bf16", "f16"};

  const char* Alignment() { return Below(5) == 0 ? " align=4,16,4" : ""; }

  std::mt19937_64 random_;
};

}  // namespace gemmtune
