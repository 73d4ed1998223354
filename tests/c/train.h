#ifndef SAPWOOD_TESTS_C_TRAIN_H_
#define SAPWOOD_TESTS_C_TRAIN_H_

/* Trains three rounds and predicts, on the CPU and then with device=cuda. Returns 0 if the two
 * agree and have learnt the labels. */
int TrainAndCompare(void);

#endif /* SAPWOOD_TESTS_C_TRAIN_H_ */
