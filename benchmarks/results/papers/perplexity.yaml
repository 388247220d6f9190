- commands: [python -m benchmarks.papers.perplexity --models on-lstm --time-budget 140m]
  tables:
  - header: [Model, Layers, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [on-lstm, 400/400/320, 6.8M, '24.0', '136', '79.9', '76.3', '27.4']
    - [Shen et al. (2019), 1150/1150/400, 25M, ≤ 1000, –, '58.3', '56.2', –]
    caption: Perplexity per word, with the small preset's recipe.
    hardware: AMD EPYC, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. Its time ended it, not validation.
- commands: [python -m benchmarks.papers.perplexity --models awd-lstm --time-budget 16m]
  tables:
  - header: [Model, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [awd-lstm, 3.6M, '6.2', '17', '86.4', '82.9', '26.9']
    - [Merity et al. (2017), 24M, '500', –, '60.0', '57.3', –]
    caption: Perplexity per word on the Penn Treebank, at the `small` preset's own sizes.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend, on a shared machine, with `THP_MEM_ALLOC_ENABLE=1`. Only seed 0
    was run.
  findings: |
    This model is half the size of the `on-lstm` above and had a quarter of its epochs, so the two cannot be compared.
