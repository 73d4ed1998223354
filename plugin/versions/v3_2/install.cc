#include "plugin/booster/install.h"

#include "plugin/versions/until_3_3/linear_booster.h"
#include "plugin/versions/until_3_4/booster.h"
#include "plugin/versions/v3_2/dart_booster.h"
#include "plugin/versions/v3_2/predictor.h"

namespace sapwood::plugin {

void RegisterBoosters() {
  RegisterTrees<Predictor>();
  Wrap<DartBooster>("dart");
  Wrap<LinearBooster>("gblinear");
}

}  // namespace sapwood::plugin
