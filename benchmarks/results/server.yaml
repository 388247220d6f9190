- commands: [python -m benchmarks.server --batches 1]
  tables:
  - header: [Texts a request, Server, Requests/s, Against fastText, 'p50, ms', 'p99, ms', Errors, 'Memory, MB']
    rows:
    - ['1', textblend serve, '2,413', 0.57×, '25.2', '50.5', '0', 106.2 → 106.8]
    - ['1', fastText behind FastAPI, '4,230', 1.00×, '13.6', '25.0', '0', 152.9 → 153.7]
    - ['1', FastAPI with no model, '5,059', 1.20×, '11.4', '19.7', '0', 64.7 → 65.8]
    caption: One `ag_news` text a request, from 64 connections on loopback for a minute. The server and `wrk` have a core each, and memory is resident size at the start and the end. The peers parse HTTP with `httptools`, keep no metrics and enforce no limits.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    The model is about a hundredth of a request's cost, so send many texts in each.
