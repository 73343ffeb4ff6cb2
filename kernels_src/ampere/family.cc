#include "kernels_src/ampere/families.h"

namespace gemmtune {
namespace {

class Ampere final : public Family {
 public:
  std::string name() const override { return "ampere_mma"; }
  std::vector<Config> Candidates(const Target&) const override { return {}; }
  std::optional<Skip> Check(const Target&, const Config&) const override { return {}; }
  double Estimate(const Target&, const Config&) const override { return 0; }
  std::vector<Source> Sources(const Target&, const Config&) const override { return {}; }
  v1::Plan MakePlan(const Target&, const Config&) const override { return {}; }
};

}  // namespace

const Family& AmpereFamily() {
  static const Ampere family;
  return family;
}

}  // namespace gemmtune
