// The names that differ between XGBoost's versions. The build points this at one version's folder.
#pragma once

#include SAPWOOD_VERSION_NAMES
