// The only object in which the two emulator modules differ.
#include "runtime/emulator/grid.h"

namespace sapwood::emulator {

int WaveSize() { return SAPWOOD_EMULATOR_WAVE_SIZE; }

}  // namespace sapwood::emulator
