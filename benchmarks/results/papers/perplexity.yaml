- commands: [python -m benchmarks.papers.perplexity --models awd-lstm --time-budget 60m, python -m benchmarks.papers.perplexity --models on-lstm --time-budget 70m]
  tables:
  - header: [Model, Layers, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [awd-lstm, 512/384, 7.1M, '29.5', '68', '76.8', '73.3', '27.7']
    - [Merity et al. (2017), 1150/1150/400, 24M, '500', –, '60.0', '57.3', –]
    - [on-lstm, 512/384, 7.3M, '25.7', '68', '75.9', '72.3', '27.9']
    - [Shen et al. (2019), 1150/1150/400, 25M, ≤ 1000, –, '58.3', '56.2', –]
    caption: Perplexity per word, with the small preset's recipe.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. Time ended both runs, not validation.
  findings: |
    The ON-LSTM leads by a point, as in the papers. One seed cannot show that this is more than chance.
