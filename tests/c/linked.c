/* Linked with XGBoost, and with Sapwood too unless that is PRELOADED. Prints Sapwood's counts. */
#include <stdio.h>

#include "sapwood/c_api.h"
#include "train.h"

#if defined(PRELOADED)
#pragma weak SapwoodStats
#endif

int main(void) {
  int const failed = TrainAndCompare();
  return puts(SapwoodStats()) < 0 || failed;
}
