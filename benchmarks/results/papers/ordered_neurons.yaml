- commands: [python -m benchmarks.papers.ordered_neurons]
  tables:
  - header: [Layers, 'ON-LSTM, ms', 'Plain, ms', 'AWD-LSTM, ms', Speed-up, Time ÷ AWD-LSTM]
    rows:
    - ['small: 192, 128', '53', '101', '24', 1.91×, '2.17']
    - ['published: 400, 256', '123', '240', '80', 1.95×, '1.54']
    - ['ptb: 1150, 1150, 400', '1,001', '2,384', '1,399', 2.38×, '0.72']
    caption: 'A classifier''s step on 20 texts of 70 tokens: forward, backward and Adam, in bfloat16, which training chooses on this machine. Median of 9 rounds.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    The other core was busy with a training run.
  findings: |
    Plain is the same network with the equations run token by token under autograd. The AWD-LSTM has the
    same sizes and runs on torch's fused LSTM, which is quicker only while the layers are narrow. `ptb` is
    the size of the published Penn Treebank model.
