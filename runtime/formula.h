// A plan's numbers and addresses, in a form that is quick to work out for a call.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "base/numbers.h"
#include "base/status.h"
#include "gemmtune/v1/plan.pb.h"
#include "runtime/call.h"

namespace gemmtune {

// A v1::Integer.
class Formula {
 public:
  static StatusOr<Formula> From(const v1::Integer& integer);

  bool is_constant() const { return source_ == v1::Integer::SOURCE_NOT_SET; }

  int64_t For(const Call& call) const {
    if (is_constant() && cap_ == 0) return addend_;
    const int64_t x = SourceOf(call);
    const int64_t value = (divisor_ == 1 ? x : CeilDiv(x, divisor_)) * multiplier_ + addend_;
    return cap_ == 0 ? value : std::min(value, cap_);
  }

 private:
  int64_t SourceOf(const Call& call) const {
    switch (source_) {
      case v1::Integer::kRows:
        return call.rows * rows_factor_;
      case v1::Integer::kRowsShortOf:
        return RoundUp(call.rows * rows_factor_, multiple_) - call.rows * rows_factor_;
      case v1::Integer::kPitch:
        return call.operands[index_].pitch;
      case v1::Integer::kBatchStride:
        return call.operands[index_].batch_stride;
      case v1::Integer::kScalar:
        return call.scalars[index_];
      default:
        return 0;
    }
  }

  v1::Integer::SourceCase source_ = v1::Integer::SOURCE_NOT_SET;
  size_t index_ = 0;
  int64_t multiple_ = 1;
  int64_t rows_factor_ = 1;
  int64_t divisor_ = 1;
  int64_t multiplier_ = 1;
  int64_t addend_ = 0;
  int64_t cap_ = 0;
};

// A v1::Pointer.
class Address {
 public:
  static StatusOr<Address> From(const v1::Pointer& pointer);

  void* For(const Call& call) const {
    if (base_ == v1::Pointer::kOperand) return call.operands[index_].data;
    if (base_ == v1::Pointer::BASE_NOT_SET) return nullptr;
    return static_cast<std::byte*>(call.workspace) + index_;
  }

 private:
  v1::Pointer::BaseCase base_ = v1::Pointer::BASE_NOT_SET;
  int64_t index_ = 0;  // A slot, or an offset into the workspace.
};

}  // namespace gemmtune
