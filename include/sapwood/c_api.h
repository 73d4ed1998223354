/* The C interface of libsapwood.so. Linking, preloading or opening the library beside
 * libxgboost.so is enough to use it; these calls only report on it. */
#ifndef SAPWOOD_C_API_H_
#define SAPWOOD_C_API_H_

#ifdef __cplusplus
extern "C" {
#endif

/* Attaches the plugin to the XGBoost in this process, if it is not attached yet. Call it when
 * XGBoost was opened after libsapwood.so. Returns NULL, or why it cannot and what to do. */
__attribute__((visibility("default"))) char const* SapwoodLoad(void);

/* Calls served so far, as JSON: {"train": {"cuda": 100}, "predict": {"fallback": 1}}.
 * The text is valid until this thread's next call. */
__attribute__((visibility("default"))) char const* SapwoodStats(void);

/* The host, backends and devices, in words. The text is valid until this thread's next call. */
__attribute__((visibility("default"))) char const* SapwoodInfo(void);

#ifdef __cplusplus
}
#endif

#endif /* SAPWOOD_C_API_H_ */
