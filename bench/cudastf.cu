// All that uses CUDASTF compiles as one source, because its headers take most of the time.
#include "bench/cudastf_graph.cu"
#include "bench/cudastf_solvers.cu"
#include "bench/cudastf_tasks.cu"
