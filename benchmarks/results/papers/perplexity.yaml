- commands: [python -m benchmarks.papers.perplexity --models awd-lstm --time-budget 100m, python -m benchmarks.papers.perplexity --models on-lstm --time-budget 110m]
  tables:
  - header: [Model, Layers, Parameters, Epochs, Minutes, Validation, Test, 'Next word, %']
    rows:
    - [awd-lstm, 512/384, 7.1M, '40.0', '74', '75.3', '71.5', '27.9']
    - [Merity et al. (2017), 1150/1150/400, 24M, '500', –, '60.0', '57.3', –]
    - [on-lstm, 512/384, 7.3M, '40.0', '97', '74.3', '70.6', '28.0']
    - [Shen et al. (2019), 1150/1150/400, 25M, ≤ 1000, –, '58.3', '56.2', –]
    caption: Perplexity per word, by the small preset's recipe, but with `embedding_size=384`, `hidden_sizes=[512, 384]`, `learning_rate=0.004`, `n_sampled=1536`.
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run. Both runs ended at the preset's 40 epochs, within their time.
  findings: |
    The ON-LSTM leads by a point, as in the papers. One seed cannot show that this is more than chance.
