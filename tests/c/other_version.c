/* All that Sapwood may touch in an XGBoost of another version. */
void XGBoostVersion(int* major, int* minor, int* patch) {
  *major = 3;
  *minor = 1;
  *patch = 0;
}
