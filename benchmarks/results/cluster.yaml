- commands: [python -m benchmarks.cluster --price 0.04 --sets ag_news --shards 4 --rows 750000 --rounds 1]
  tables:
  - header: [Set, Characters, Shards, Engine, Cores, 'Start-up, s', Documents/s, Core-hours a billion, Cost of a billion]
    rows:
    - [ag_news, '235', parquet, local, '1', '1.0', '245,901', '1.1', $0.05]
    - [ag_news, '235', parquet, ray, '2', '7.8', '360,794', '1.5', $0.06]
    - [ag_news, '235', jsonl, local, '1', '0.6', '302,612', '0.9', $0.04]
    - [ag_news, '235', jsonl, ray, '2', '7.8', '306,753', '1.8', $0.07]
    caption: One run of the whole command with the default student, from three million texts on a local disk to results in the same format. Throughput leaves out start-up, and Ray's cores also run Ray itself. The cost is worked out at $0.04 a core-hour, with nothing for storage or transfer.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Longer documents [cost more](#speed), nearly in proportion. Times vary too much for one run to rank
    the formats or the engines.
