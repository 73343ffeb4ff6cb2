// A sweep's trials, boiled down to heat maps and a tally of outcomes.
#pragma once

#include <span>
#include <string>

#include "client/report/page.pb.h"
#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// A heat map for each family that had a candidate tried. Its rows are tiles: the parameters named
// `block_*`. Its columns are `stages`, or without that the parameter that has the most values,
// together with its siblings (`micro_m` with `micro_n`).
report::Sweep SummarizeSweep(const v1::Winner& winner, std::span<const v1::Trial> trials);

// "64×128×64", or empty for a family without tiles.
std::string TileOf(const v1::Winner& winner);

}  // namespace gemmtune
