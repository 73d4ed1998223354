#pragma once

#include <memory>

#include "bin/matrix.h"
#include "sapwood/peers.h"
#include "sapwood/trainer.h"

namespace sapwood {

/// On the scoped device, which is the matrix's. A trainer that has thrown must be discarded.
std::unique_ptr<Trainer> MakeDeviceTrainer(std::shared_ptr<PackedMatrix const> matrix,
                                           GrowParams const& params, std::shared_ptr<Peers> peers);

}  // namespace sapwood
