// Written by bench/tuning/tune_scan_by_key. The last row is the fallback, and is not measured.
// {compute capability, key bytes, value bytes, {threads, items, load algorithm, delay in ns}}
{0, 0, 0, {256, 15, LoadAlgorithm::kWarpTranspose, 200}},
