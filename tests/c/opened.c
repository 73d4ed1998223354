/* opened FIRST SECOND [TRAINER]: opens XGBoost and Sapwood, given in either order, then runs
 * train.c from the library TRAINER. Prints Sapwood's counts, or why it is off. */
#include <dlfcn.h>
#include <stdio.h>

typedef char const* Report(void);
typedef int Job(void);

int main(int argc, char** argv) {
  Report* load = NULL;
  Report* stats = NULL;
  for (int i = 1; i < argc; ++i) {
    void* library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
      (void)fprintf(stderr, "%s\n", dlerror());
      return 1;
    }
    if (dlsym(library, "SapwoodLoad") != NULL) {
      load = (Report*)dlsym(library, "SapwoodLoad");
      stats = (Report*)dlsym(library, "SapwoodStats");
    } else if (load != NULL && dlsym(library, "XGBoostVersion") != NULL && i == 2) {
      /* Sapwood came first, so it found nothing to attach to. */
      (void)load();
    }
    Job* job = (Job*)dlsym(library, "TrainAndCompare");
    if (job != NULL && job() != 0) return 1;
  }
  if (load == NULL || stats == NULL) return 1;
  char const* problem = load();
  return puts(problem != NULL ? problem : stats()) < 0;
}
