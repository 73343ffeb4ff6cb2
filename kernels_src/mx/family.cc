#include "kernels_src/mx/families.h"

namespace gemmtune {
namespace {

class MxStream final : public Family {
 public:
  std::string name() const override { return "mx_stream"; }
  std::vector<Config> Candidates(const Target&) const override { return {}; }
  std::optional<Skip> Check(const Target&, const Config&) const override { return {}; }
  double Estimate(const Target&, const Config&) const override { return 0; }
  std::vector<Source> Sources(const Target&, const Config&) const override { return {}; }
  v1::Plan MakePlan(const Target&, const Config&) const override { return {}; }
};

}  // namespace

const Family& MxStreamFamily() {
  static const MxStream family;
  return family;
}

}  // namespace gemmtune
