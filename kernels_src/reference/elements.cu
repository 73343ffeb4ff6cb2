// The kernels that look at one element at a time. They know no operation.
#include "kernels_src/reference/portable.cuh"

namespace reference {

struct alignas(16) Words {
  u64 low;
  u64 high;
};

// A hash of a value and its position, in which each bit depends on every bit of both.
DEVICE_FUNCTION u64 Hash(u64 value, u64 position) {
  u64 bits = value + (position + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

// Widened with its sign, so that poison is kPoisonedBits in every type.
DEVICE_FUNCTION i32 LoadBits(i64 type, const char* row, i64 col) {
  if (type == kF32 || type == kInt32) return reinterpret_cast<const i32*>(row)[col];
  if (type == kE4m3) return static_cast<signed char>(row[col]);
  return reinterpret_cast<const i16*>(row)[col];
}

constexpr i32 kPoisonedBits = -1;

DEVICE_FUNCTION void StoreBits(i64 type, char* row, i64 col, i32 bits) {
  if (type == kF32 || type == kInt32) {
    reinterpret_cast<i32*>(row)[col] = bits;
  } else if (type == kE4m3 || type == kE4m3Fn || type == kE8m0) {
    row[col] = static_cast<char>(bits);
  } else {
    reinterpret_cast<u16*>(row)[col] = static_cast<u16>(bits);
  }
}

DEVICE_FUNCTION u32 Encode(i64 type, float value) {
  if (type == kBf16) return Number<kBf16>::FromFloat(value);
  if (type == kF32) return BitsOfFloat(value);
  if (type == kE4m3Fn) return Number<kE4m3Fn>::FromFloat(value);
  return type == kF16 ? Number<kF16>::FromFloat(value) : Number<kE4m3>::FromFloat(value);
}

// Maps the lowest 16 bits to a number from -1 to 1.
DEVICE_FUNCTION float Uniform(u64 bits) { return (static_cast<i16>(bits) + 0.5F) * 0x1p-15F; }

// Four uniform numbers add up to a bell of variance 4/3.
DEVICE_FUNCTION float Normal(u64 bits) {
  constexpr float kToUnitVariance = 0.8660254F;
  return (Uniform(bits) + Uniform(bits >> 16) + Uniform(bits >> 32) + Uniform(bits >> 48)) *
         kToUnitVariance;
}

// Each block has the type's largest value somewhere, and one of two sizes. So its scale is a power
// of two, and a scale of another block shows.
DEVICE_FUNCTION float ExactlyQuantized(const FillParameters& p, i64 col, i64 index, float normal) {
  const u32 offset = static_cast<u32>(col) % static_cast<u32>(p.block);
  const i64 left = p.target.cols - (col - offset);
  const u64 of_block = Hash(~p.seed, index - offset);
  const bool largest =
      offset == static_cast<u32>(of_block) % static_cast<u32>(left < p.block ? left : p.block);
  const float size = (of_block >> 63 != 0 ? 1.0F : 0.5F) * p.width;
  const float sign = normal < 0 ? -1 : 1;
  if (p.distribution == Distribution::kExactInInt8) {
    const u8 code = Number<kInt8>::FromFloat(largest ? 127 * sign : 32 * normal);
    return Number<kInt8>::ToFloat(code) / 32 * size;
  }
  const u8 code = Number<kE4m3Fn>::FromFloat(largest ? 448 * sign : 128 * normal);
  return Number<kE4m3Fn>::ToFloat(code) / 128 * size;
}

DEVICE_FUNCTION void Fill(const FillParameters& p, Place place) {
  const i64 type = p.target.type;
  ForEachElement(p.target, place, [&](char* row, i64 col, i64 index) {
    if (p.distribution == Distribution::kPoisoned) return StoreBits(type, row, col, kPoisonedBits);
    const u64 random = Hash(p.seed, index);
    if (p.distribution == Distribution::kCodes) {
      const u32 step = static_cast<u16>(random) * static_cast<u32>(p.width) >> 16;
      return StoreBits(type, row, col, static_cast<u32>(p.centre) + step);
    }
    if (p.distribution == Distribution::kExactInE4m3 ||
        p.distribution == Distribution::kExactInInt8) {
      return StoreBits(type, row, col,
                       Encode(type, ExactlyQuantized(p, col, index, Normal(random))));
    }
    float x = p.distribution == Distribution::kNormal ? Normal(random) : Uniform(random);
    if (p.distribution == Distribution::kSigns) x = x < 0 ? -1 : 1;
    StoreBits(type, row, col, Encode(type, p.centre + p.width * x));
  });
}

DEVICE_FUNCTION void Repeat(const RepeatParameters& p, Place place) {
  ForEachRun(p.bytes, place, [&](const Run& run) {
    const char* const source = RowOf(p.bytes, run.batch, run.row % p.rows);
    ForEachElement(p.bytes, run, [&](char* row, i64 col, i64 /*index*/) {
      if (col >= p.cols) {
        row[col] = source[col % p.cols];
      } else if (run.row >= p.rows) {
        row[col] = source[col];
      }
    });
  });
}

DEVICE_FUNCTION void Digest(const DigestParameters& p, Place place) {
  const Tensor words{p.region.data, 0, 0, 1, 1, p.region.bytes / 16, 0};
  u64 digest = 0;
  ForEachElement(words, place, [&](char* row, i64 col, i64 index) {
    const Words pair = reinterpret_cast<const Words*>(row)[col];
    digest ^= Hash(pair.low, 2 * index) ^ Hash(pair.high, 2 * index + 1);
  });
  XorInto(*p.digest, digest);
}

DEVICE_FUNCTION float Magnitude(float value) {
  return FloatOfBits(BitsOfFloat(value) & ~kFloatSign);
}

DEVICE_FUNCTION bool IsMark(float want, u32 mark) { return BitsOfFloat(want) == mark * 0x01010101; }

// Returns the error as a fraction of the tolerance. It is never a NaN.
DEVICE_FUNCTION float ErrorOf(const CompareParameters& p, i32 bits, float got, float want) {
  const float infinite = FloatOfBits(kFloatInfinity);
  if (p.got.type == kInt32) {
    const auto wanted = static_cast<i32>(BitsOfFloat(want));
    return wanted == bits || wanted == kAnyInteger ? 0 : infinite;
  }
  if (IsMark(want, kMustStayPoisoned)) return bits == kPoisonedBits ? 0 : infinite;
  if (IsMark(want, kMustBeZero)) return got == 0 ? 0 : infinite;
  if (want != want) return got != got ? 0 : infinite;
  const float error = Magnitude(got - want) / (p.relative * Magnitude(want) + p.absolute);
  return error < infinite ? error : infinite;
}

DEVICE_FUNCTION void Compare(const CompareParameters& p, Place place) {
  Comparison own{};
  float worst = 0;
  float error_squares = 0;
  float want_squares = 0;
  const auto compare = [&](char* row, i64 col, i64 index, float want) {
    const i32 bits = LoadBits(p.got.type, row, col);
    const float got = Load(p.got.type, row, col);
    const float error = ErrorOf(p, bits, got, want);
    own.digest ^= Hash(bits, index);
    if (error > worst) worst = error;
    if (error <= 1) {
      error_squares += (got - want) * (got - want);
      want_squares += want * want;
      return;
    }
    if (own.wrong++ == 0) own.first_inverted = ~index;
    own.unwritten += bits == kPoisonedBits;
    own.trampled += IsMark(want, kMustStayPoisoned);
  };
  ForEachRun(p.got, place, [&](const Run& run) {
    const float* const wanted =
        p.want + (run.batch * p.want_rows + run.row % p.want_rows) * p.got.cols;
    ForEachElement(p.got, run,
                   [&](char* row, i64 col, i64 index) { compare(row, col, index, wanted[col]); });
  });
  AddInto(p.result->wrong, own.wrong);
  AddInto(p.result->unwritten, own.unwritten);
  AddInto(p.result->trampled, own.trampled);
  MaxInto(p.result->first_inverted, own.first_inverted);
  MaxInto(p.result->worst, BitsOfFloat(worst));
  XorInto(p.result->digest, own.digest);
  if (p.squares_scale == 0) return;
  AddInto(p.result->error_squares, static_cast<u64>(error_squares * p.squares_scale));
  AddInto(p.result->want_squares, static_cast<u64>(want_squares * p.squares_scale));
}

DEVICE_FUNCTION void Invert(const InvertParameters& p, Place place) {
  LetDependentsRunFor(p.delay_nanos);
  for (const Region& region : p.regions) {
    auto* const words = reinterpret_cast<Words*>(region.data);
    for (i64 i = place.thread; i < region.bytes / 16; i += place.threads) {
      const Words pair = words[i];
      words[i] = {~pair.low, ~pair.high};
    }
  }
}

DEVICE_FUNCTION void Increment(const IncrementParameters& p, Place place) {
  for (i64 i = place.block * place.threads + place.thread; i < p.count;
       i += place.blocks * place.threads) {
    ++p.numbers[i];
  }
}

KERNEL(fill, FillParameters, Fill, kGpuThreads)
KERNEL(repeat, RepeatParameters, Repeat, kGpuThreads)
KERNEL(digest, DigestParameters, Digest, kGpuThreads)
KERNEL(compare, CompareParameters, Compare, kGpuThreads)
KERNEL(invert, InvertParameters, Invert, kGpuInvertThreads)
KERNEL(increment, IncrementParameters, Increment, kGpuThreads)

}  // namespace reference
