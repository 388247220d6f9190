- commands: [python -m benchmarks.papers.ordered_neurons]
  tables:
  - header: [Layers, 'ON-LSTM, ms', 'Plain, ms', 'AWD-LSTM, ms', Speed-up, Time ÷ AWD-LSTM]
    rows:
    - ['small: 192, 128', '158', '334', '80', 2.11×, '1.98']
    - ['published: 400, 256', '338', '893', '269', 2.64×, '1.25']
    - ['ptb: 1150, 1150, 400', '3,440', '7,098', '3,110', 2.06×, '1.11']
    caption: 'A classifier''s step on 20 texts of 70 tokens: forward, backward and Adam, in float32 on 2 threads. Median of 9 rounds.'
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run. The machine was
    shared with other work for part of the time. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Plain is the same network with the equations run token by token under autograd. The AWD-LSTM has the
    same sizes and runs on torch's fused LSTM, whose lead grows as layers narrow. `ptb` is the size of
    the published Penn Treebank model.
