#include "tests/emulator/tensor.h"

#include "base/numbers.h"
#include "tests/emulator/device/instructions.h"

namespace gemmtune {
namespace {

wave::Format FormatOf(v1::DataType type, const std::string& arch) {
  switch (type) {
    case v1::DATA_TYPE_BF16:
      return wave::kBf16;
    case v1::DATA_TYPE_F16:
      return wave::kF16;
    case v1::DATA_TYPE_E4M3:
      return wave::Fp8Of(arch);
    case v1::DATA_TYPE_MXFP4:
      return wave::kE2m1;
    case v1::DATA_TYPE_MXFP6_E2M3:
      return wave::kE2m3;
    case v1::DATA_TYPE_MXFP6_E3M2:
      return wave::kE3m2;
    default:
      return wave::kF32;
  }
}

// An odd multiple of `alignment`, so that it is aligned no further, and one that leaves a gap which
// the sanitizer can guard.
int64_t Space(int64_t bytes, int alignment) {
  return (CeilDiv(bytes + 16, alignment) | 1) * alignment;
}

}  // namespace

Tensor::Tensor(const Operand& operand, const std::string& arch, int alignment, bool spaced)
    : operand_(operand),
      format_(FormatOf(operand.type, arch)),
      bits_(BitsOf(operand.type)),
      alignment_(alignment),
      pitch_(spaced ? Space(operand.RowBytes(), alignment)
                    : RoundUp(operand.RowBytes(), alignment)),
      batch_stride_(spaced ? Space(operand.rows * pitch_, alignment) : operand.rows * pitch_),
      bytes_(RowOffset({operand.batches - 1, operand.rows - 1}) + operand.RowBytes(), '\xFF') {}

std::vector<wave::Range> Tensor::Gaps() const {
  std::vector<wave::Range> gaps;
  int64_t end = 0;
  for (int64_t line = 0; line < lines(); ++line) {
    const int64_t start = LineOffset(line);
    if (start > end) gaps.push_back({end, start - end});
    end = start + operand_.RowBytes();
  }
  return gaps;
}

void Tensor::ForEach(const std::function<void(Index)>& visit) const {
  for (int64_t batch = 0; batch < operand_.batches; ++batch) {
    for (int64_t row = 0; row < operand_.rows; ++row) {
      for (int64_t col = 0; col < operand_.cols; ++col) visit({batch, row, col});
    }
  }
}

uint32_t Tensor::Code(Index index) const {
  return wave::CodeAt(&bytes_[RowOffset(index)], index.col, bits_);
}

double Tensor::Value(Index index) const {
  if (operand_.type == v1::DATA_TYPE_INT32) return static_cast<int32_t>(Code(index));
  if (operand_.type == v1::DATA_TYPE_E8M0) return wave::ValueOfE8m0(Code(index));
  return format_.ValueOf(Code(index));
}

void Tensor::SetCode(Index index, uint64_t code) {
  const int64_t first = 8 * RowOffset(index) + index.col * bits_;
  for (int bit = 0; bit < bits_; ++bit) {
    char& byte = bytes_[(first + bit) / 8];
    const int place = static_cast<int>((first + bit) % 8);
    byte = static_cast<char>((byte & ~(1 << place)) | (code >> bit & 1) << place);
  }
}

}  // namespace gemmtune
