// All that the plugin's other folders see of XGBoost 3.4's differences.
#pragma once

#include "plugin/versions/since_3_4/names.h"
#include "plugin/versions/until_3_4/names.h"
