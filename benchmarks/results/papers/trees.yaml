- commands: [python -m benchmarks.papers.trees]
  tables:
  - header: [Trees, F1, 'F1, ≤ 10 words', NP recall, PP recall, ADJP recall]
    rows:
    - ['Layer 1, published builder', 30.7 (20.0), 54.2 (35.2), 23.0 (23.8), 31.7 (18.3), 40.6 (38.1)]
    - ['Layer 2, published builder', '**42.2** (47.7)', 53.0 (65.1), 61.2 (61.4), 50.4 (55.4), 26.6 (46.2)]
    - ['Layer 1, neutral builder', '21.2', '41.7', '16.0', '4.9', '26.2']
    - ['Layer 2, neutral builder', '26.5', '39.4', '18.6', '64.5', '20.5']
    - [Right-branching, 39.9 (39.9), 58.6 (56.6), '23.5', '41.9', '28.6']
    - [Left-branching, 8.6 (8.7), 19.2 (19.6), '11.5', '4.6', '1.6']
    - [Random, 18.4 (19.2), 32.4 (31.7), 23.3 (22.3), 19.2 (16.0), 23.1 (17.4)]
    caption: Per cent, for the two-layer `on-lstm` above, with the published figure in brackets. F1 is the mean over the 3,914 sentences of `wsj_sample`, and over its 555 short ones. **These sentences are part of the Penn Treebank's training text**, so the model has read them, though never their trees.
    hardware: Intel Xeon at 2.0 GHz with AVX-512, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. Only seed 0 was run. The machine was
    shared with other work for part of the time. The published figures are for three layers, on section
    23 and on WSJ10. Their F1 is the mean of five runs, and their recall the best run's, from an early
    version of the paper that may count phrases otherwise. The baselines' published F1 is second-hand,
    and on WSJ10 not checked against a source. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Layer 2 finds noun phrases far more often than right-branching trees do, but beats them by only two
    points of F1, and loses on short sentences. Without the published builder's bias towards
    right-branching trees, it falls well below them.
