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
- commands: [python -m benchmarks.papers.perplexity --models awd-lstm --time-budget 60m]
  tables:
  - header: [Model, Layers, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [awd-lstm, 512/384, 7.1M, '29.5', '68', '76.8', '73.3', '27.7']
    - [Merity et al. (2017), 1150/1150/400, 24M, '500', –, '60.0', '57.3', –]
    caption: Perplexity per word, with the small preset's recipe.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. Its time ended it, not validation.
