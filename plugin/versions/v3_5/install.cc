#include "plugin/booster/install.h"

#include "plugin/versions/v3_5/booster.h"
#include "plugin/versions/v3_5/linear_booster.h"

namespace sapwood::plugin {

void RegisterBoosters() {
  MakerOf("gbtree") = [](ModelShape const* shape, xgboost::Context const* ctx) {
    return new Booster{shape, ctx};
  };
  Wrap<LinearBooster>("gblinear");
}

}  // namespace sapwood::plugin
