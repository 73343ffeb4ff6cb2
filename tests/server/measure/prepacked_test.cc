// Seeded random GEMMs of prepacked weights are right in every family. GEMMTUNE_TEST_PROBLEMS and
// GEMMTUNE_TEST_SEED choose them, for each format.
#include <iostream>

#include "ops/names.h"
#include "ops/weight_formats.h"
#include "tests/server/measure/fixture.h"

namespace gemmtune {
namespace {

class EveryWeightFormat : public OperationsTest, public testing::WithParamInterface<NamedFormat> {
 protected:
  std::string Draw(int number) {
    const Format& format = GetParam().format;
    const int64_t m = Extent(number % 2 == 0 ? 64 : 700);
    const int64_t n = Extent(700);
    // K ends anywhere, at the end of a vector, or at the end of a step.
    const int64_t multiple = std::array{8 / BitsOf(format.element), 8, 8, 128}[random_() % 4];
    const int64_t k = RoundUp(Extent(kOnCpu ? 700 : 5000), multiple);
    std::string text =
        fmt::format("shape={}x{}x{} weights={} dtype={} quantize={} constant_weights={}", m, n, k,
                    NameOf(GetParam().name), number / 2 % 2 == 0 ? "bf16" : "f16",
                    random_() % 3 != 0, random_() % 2);
    text += random_() % 3 == 0 ? fmt::format(" op=grouped_stacked groups={}", Extent(40))
                               : OneOf({"", " bias=1"});
    text += OneOf({"", "", "", " align=2,16,2"});
    if (format.element != v1::DATA_TYPE_INT4) return text;
    return text + " group_size=" + OneOf({"32", "64", "128", "128", std::to_string(k)}) +
           OneOf({"", "", " scale_dtype=f16", " scale_dtype=bf16"}) +
           OneOf({"", "", " act_order=1"});
  }
};

TEST_P(EveryWeightFormat, IsRightInEveryFamily) {
  const int64_t first = NumberFrom("GEMMTUNE_TEST_SEED", 0);
  for (int64_t number = first;
       number < first + NumberFrom("GEMMTUNE_TEST_PROBLEMS", kOnCpu ? 4 : 38); ++number) {
    std::seed_seq seed = {int64_t{GetParam().name}, number};
    random_.seed(seed);
    const std::string problem = Draw(static_cast<int>(number));
    ExpectRight(problem);
    if (!kOnCpu) std::cout << "checked " << problem << '\n' << std::flush;
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryWeightFormat, testing::ValuesIn(kWeightFormats),
                         [](const testing::TestParamInfo<NamedFormat>& each) {
                           return NameOf(each.param.name);
                         });

}  // namespace
}  // namespace gemmtune
