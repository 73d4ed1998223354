/* An ordinary user of XGBoost's C API, which knows nothing of Sapwood. */
#include "train.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Declared here because an installed XGBoost package has no headers. */
char const* XGBGetLastError(void);
int XGDMatrixCreateFromMat(float const* data, uint64_t rows, uint64_t columns, float missing,
                           void** out);
int XGDMatrixSetFloatInfo(void* matrix, char const* field, float const* values, uint64_t count);
int XGDMatrixFree(void* matrix);
int XGBoosterCreate(void* const matrices[], uint64_t count, void** out);
int XGBoosterSetParam(void* booster, char const* name, char const* value);
int XGBoosterUpdateOneIter(void* booster, int round, void* matrix);
int XGBoosterPredictFromDMatrix(void* booster, void* matrix, char const* config,
                                uint64_t const** shape, uint64_t* rank, float const** values);
int XGBoosterFree(void* booster);

enum { kRows = 300, kColumns = 3, kRounds = 3 };

static char const kPlainPrediction[] =
    "{\"type\": 0, \"training\": false, \"iteration_begin\": 0, \"iteration_end\": 0,"
    " \"strict_shape\": false}";

static float features[kRows][kColumns];
static float labels[kRows];

static void MakeTable(void) {
  uint32_t state = 1;
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column) {
      state = state * 1664525U + 1013904223U;
      features[row][column] = (float)(state >> 24) / 256;
    }
    labels[row] = features[row][0] + features[row][1] * features[row][2];
  }
}

/* Predicts on a second matrix, since XGBoost has cached the first one's predictions. */
static int Fit(char const* device, float* predictions) {
  void* seen = NULL;
  void* unseen = NULL;
  void* booster = NULL;
  uint64_t const* shape = NULL;
  uint64_t rank = 0;
  float const* values = NULL;
  int failed =
      XGDMatrixCreateFromMat(&features[0][0], kRows, kColumns, NAN, &seen) ||
      XGDMatrixCreateFromMat(&features[0][0], kRows, kColumns, NAN, &unseen) ||
      XGDMatrixSetFloatInfo(seen, "label", labels, kRows) || XGBoosterCreate(&seen, 1, &booster) ||
      XGBoosterSetParam(booster, "device", device) || XGBoosterSetParam(booster, "eta", "0.9");
  for (int round = 0; round < kRounds && !failed; ++round) {
    failed = XGBoosterUpdateOneIter(booster, round, seen);
  }
  if (failed ||
      XGBoosterPredictFromDMatrix(booster, unseen, kPlainPrediction, &shape, &rank, &values)) {
    return 1;
  }
  for (int row = 0; row < kRows; ++row) predictions[row] = values[row];
  return XGBoosterFree(booster) || XGDMatrixFree(unseen) || XGDMatrixFree(seen);
}

int TrainAndCompare(void) {
  float expected[kRows];
  float found[kRows];
  MakeTable();
  if (Fit("cpu", expected) || Fit("cuda", found)) {
    (void)fprintf(stderr, "%s\n", XGBGetLastError());
    return 1;
  }
  float apart = 0;
  float error = 0;
  for (int row = 0; row < kRows; ++row) {
    apart += fabsf(found[row] - expected[row]) / kRows;
    error += fabsf(found[row] - labels[row]) / kRows;
  }
  /* A CUDA host draws other cuts than the CPU does, so the trees may differ a little. */
  if (apart < 0.05F && error < 0.05F) return 0;
  (void)fprintf(stderr, "%g from the CPU's predictions, and %g from the labels\n", apart, error);
  return 1;
}
