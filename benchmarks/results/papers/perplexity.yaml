- commands: [python -m benchmarks.papers.perplexity --models awd-lstm --time-budget 16m, python -m benchmarks.papers.perplexity --models on-lstm --time-budget 21m]
  tables:
  - header: [Model, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [awd-lstm, 3.6M, '6.2', '17', '86.4', '**82.9**', '26.9']
    - [Merity et al. (2017), 24M, '500', –, '60.0', '57.3', –]
    - [on-lstm, 3.7M, '6.1', '26', '86.2', '**82.3**', '27.0']
    - [Shen et al. (2019), 25M, ≤ 1000, –, '58.3', '56.2', –]
    caption: Perplexity per word on the Penn Treebank, with the `small` preset.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run. The machine was
    shared with other work for part of the time. Both runs went over their budgets, since the machine
    grew busier after their lengths were fixed. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    At equal size and epochs the two architectures differ by less than a point, as the published ones
    nearly do.
