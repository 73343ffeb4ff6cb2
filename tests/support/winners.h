// Records of winners, for tests of what stores and finds them. Their plans cannot be run.
#pragma once

#include <string>
#include <string_view>

#include "base/hash.h"
#include "gemmtune/v1/snapshot.pb.h"
#include "ops/row_range.h"
#include "tests/support/problems.h"

namespace gemmtune {

inline v1::Device Card(int multiprocessors = 132) {
  v1::Device device;
  device.set_backend(v1::BACKEND_CUDA);
  device.set_arch("sm_90");
  device.set_name("Test card");
  device.set_multiprocessors(multiprocessors);
  return device;
}

inline v1::Binary BinaryOf(const std::string& code) {
  v1::Binary binary;
  binary.set_hash(Sha256(code));
  binary.set_code(code);
  return binary;
}

inline v1::Binary RecordedBinary() { return BinaryOf(std::string("\177ELF\0\r\n\377", 8)); }

// Its plan launches RecordedBinary(), and holds across the problem's row range.
inline v1::Winner RecordOf(std::string_view problem, const v1::Device& device = Card()) {
  v1::Winner winner;
  *winner.mutable_problem() = ProblemOf(problem);
  *winner.mutable_device() = device;
  winner.set_family("recorded");
  winner.set_time_us(10);
  v1::Plan& plan = *winner.mutable_plan();
  plan.add_binaries(RecordedBinary().hash());
  plan.add_steps()->mutable_launch()->set_entry("kernel");
  const RowRange range = RowRange::Of(RowsOf(winner.problem()));
  plan.mutable_needs()->mutable_rows()->set_least(range.least);
  plan.mutable_needs()->mutable_rows()->set_most(range.most);
  return winner;
}

inline v1::Snapshot SnapshotOf(const std::vector<v1::Winner>& winners) {
  v1::Snapshot snapshot;
  snapshot.mutable_winners()->Add(winners.begin(), winners.end());
  *snapshot.add_binaries() = RecordedBinary();
  return snapshot;
}

}  // namespace gemmtune
