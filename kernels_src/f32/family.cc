#include "kernels_src/f32/families.h"

namespace gemmtune {
namespace {

class F32 final : public Family {
 public:
  std::string name() const override { return "f32_fma"; }
  std::vector<Config> Candidates(const Target&) const override { return {}; }
  std::optional<Skip> Check(const Target&, const Config&) const override { return {}; }
  double Estimate(const Target&, const Config&) const override { return 0; }
  std::vector<Source> Sources(const Target&, const Config&) const override { return {}; }
  v1::Plan MakePlan(const Target&, const Config&) const override { return {}; }
};

}  // namespace

const Family& F32Family() {
  static const F32 family;
  return family;
}

}  // namespace gemmtune
