// The counts that a grouped GEMM is checked with.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels_src/reference/parameters.cuh"
#include "ops/gemm_spec.h"

namespace gemmtune {

// Returns names for people. The first is what a router gives.
std::vector<std::string> KindsOfRowCounts();
constexpr int kNoRowsKind = 2;  // Every group is empty.

// One for each group. `kind` is an index into KindsOfRowCounts.
std::vector<int64_t> RowCounts(const GemmSpec& spec, int kind);

// The rows that each group has by these counts, which need not be in range.
std::vector<reference::RowSpan> SpansOf(const GemmSpec& spec, const std::vector<int64_t>& counts);

// The same rows as the reference takes them. It then visits no tile without rows.
std::vector<reference::RowSpan> CutIntoTiles(const std::vector<reference::RowSpan>& spans);

}  // namespace gemmtune
