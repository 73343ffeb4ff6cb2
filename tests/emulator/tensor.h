#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "ops/operation.h"
#include "tests/emulator/device/protocol.h"
#include "tests/emulator/formats.h"

namespace gemmtune {

struct Index {
  int64_t batch = 0;
  int64_t row = 0;
  int64_t col = 0;
};

// An operand's bytes on the host. They start with every bit set, which in most formats is a NaN.
class Tensor {
 public:
  // Its pitch and batch stride are multiples of `alignment`. With `spaced`, they leave gaps.
  Tensor(const Operand& operand, const std::string& arch, int alignment, bool spaced);

  const Operand& operand() const { return operand_; }
  const wave::Format& format() const { return format_; }  // The type must be floating point.
  int alignment() const { return alignment_; }
  int64_t pitch() const { return pitch_; }
  int64_t batch_stride() const { return batch_stride_; }

  int64_t RowOffset(Index index) const { return index.batch * batch_stride_ + index.row * pitch_; }

  // Rows are lines when they are counted through all the matrices.
  int64_t lines() const { return operand_.batches * operand_.rows; }
  int64_t LineOffset(int64_t line) const {
    return RowOffset({line / operand_.rows, line % operand_.rows});
  }

  // These run from its first element to its last.
  std::string& bytes() { return bytes_; }
  const std::string& bytes() const { return bytes_; }
  // The runs of those bytes that belong to no row.
  std::vector<wave::Range> Gaps() const;

  void ForEach(const std::function<void(Index)>& visit) const;

  // Neither takes a 64-bit type.
  uint32_t Code(Index index) const;
  double Value(Index index) const;
  void SetCode(Index index, uint64_t code);

 private:
  Operand operand_;
  wave::Format format_;
  int bits_;
  int alignment_;
  int64_t pitch_;
  int64_t batch_stride_;
  std::string bytes_;
};

}  // namespace gemmtune
