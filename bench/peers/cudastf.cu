// All that uses CUDASTF compiles as one source, because its headers take most of the time.
#include "bench/peers/cudastf_graph.cu"
#include "bench/peers/cudastf_solvers.cu"
#include "bench/peers/cudastf_tasks.cu"
