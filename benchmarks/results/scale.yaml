- commands: [python -m benchmarks.scale]
  tables:
  - header: [Command, '500,000 rows', '5,000,000 rows', Ratio]
    rows:
    - ['`predict`, wall time', 4.7 s, 35.2 s, '7.42']
    - ['`predict`, peak memory', 89 MB, 91 MB, '1.03']
    - ['`evaluate`, wall time', 5.0 s, 36.2 s, '7.28']
    - ['`evaluate`, peak memory', 92 MB, 93 MB, '1.01']
    caption: CSV rows spliced from `ag_news`.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [Command, '100,000 rows', '1,000,000 rows', Ratio]
    rows:
    - ['`train`, wall time', 301 s (100%), 302 s (101%), '1.00']
    - ['`train`, peak memory', '3,587 MB', '2,831 MB', '0.79']
    caption: Default settings; in brackets, the share of the 5m budget.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Training holds every text and its tokens in memory, so a million longer documents need more.
