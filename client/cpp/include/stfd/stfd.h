// The C++ client of stfd. These headers need neither CUDA nor gRPC.
#pragma once

#include "stfd/array.h"
#include "stfd/client.h"
#include "stfd/error.h"
#include "stfd/fence.h"
#include "stfd/future.h"
#include "stfd/graph.h"
#include "stfd/library.h"
#include "stfd/module.h"
#include "stfd/place.h"
#include "stfd/slots.h"
#include "stfd/types.h"
#include "stfd/view.h"
