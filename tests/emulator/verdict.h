#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "ops/names.h"
#include "tests/emulator/sample.h"

namespace gemmtune {

// What is not expected to have a value is expected to stay as it was.
class Sample::Verdict {
 public:
  Verdict(Tensors before, const Tensors& after) : expected_(std::move(before)), after_(after) {}

  // `magnitude` is the sum of the terms' sizes. fp32 loses a small part of that, in whatever order
  // they are added, and then the result is rounded once.
  void ExpectNear(Index index, double value, double magnitude) {
    const wave::Format& format = after_.at(v1::SLOT_OUT).format();
    const double size = std::max(std::abs(value), std::ldexp(1, 1 - format.bias));
    Expect(v1::SLOT_OUT, index, value,
           std::ldexp(size, -format.mantissa_bits - 1) + 0x1p-20 * magnitude);
  }

  void Expect(v1::Slot slot, Index index, double value, double allowed = 0) {
    const double actual = after_.at(slot).Value(index);
    if (std::isnan(value) ? !std::isnan(actual) : !(std::abs(actual - value) <= allowed)) {
      if (wrong_++ == 0) {
        first_ = fmt::format("{}[{},{},{}] is {}, not {}", NameOf(slot), index.batch, index.row,
                             index.col, actual, value);
      }
    }
    AllowAnything(slot, index);
  }

  void AllowAnything(v1::Slot slot, Index index) {
    expected_.at(slot).SetCode(index, after_.at(slot).Code(index));
  }

  Status Conclude() const {
    if (wrong_ > 0) return Failure("wrong result: {}; {} elements are wrong", first_, wrong_);
    for (const auto& [slot, tensor] : expected_) {
      const auto changed = std::ranges::mismatch(tensor.bytes(), after_.at(slot).bytes()).in1;
      if (changed == tensor.bytes().end()) continue;
      return Failure("stray write: byte {} of {}, whose pitch is {}, should be untouched",
                     changed - tensor.bytes().begin(), NameOf(slot), tensor.pitch());
    }
    return OkStatus();
  }

 private:
  Tensors expected_;
  const Tensors& after_;
  int64_t wrong_ = 0;
  std::string first_;
};

}  // namespace gemmtune
