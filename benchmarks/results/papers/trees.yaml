- commands: [python -m benchmarks.papers.trees]
  tables:
  - header: [Trees, F1, 'F1, ≤ 10 words', NP recall, PP recall, ADJP recall]
    rows:
    - ['layer 1, published builder', 24.4 (20.0), 39.2 (35.2), 16.6 (23.8), 27.1 (18.3), 25.9 (38.1)]
    - ['layer 2, published builder', 35.1 (47.7), 59.9 (65.1), 29.0 (61.4), 41.7 (55.4), 32.8 (46.2)]
    - ['layer 3, published builder', 36.3 (36.6), 48.1 (54.0), 48.6 (57.5), 43.7 (47.2), 20.8 (44.8)]
    - ['layer 1, neutral builder', '15.3', '25.6', '12.4', '8.1', '21.0']
    - ['layer 2, neutral builder', '24.9', '46.8', '16.5', '16.4', '28.0']
    - ['layer 3, neutral builder', '40.7', '54.8', '59.0', '60.8', '23.1']
    - [right-branching, 39.9 (39.9), 58.6 (56.6), '23.5', '41.9', '28.6']
    - [left-branching, 8.6 (8.7), 19.2 (19.6), '11.5', '4.6', '1.6']
    - [random, 18.4 (19.2), 32.4 (31.7), 23.3 (22.3), 19.2 (16.0), 23.1 (17.4)]
    caption: 'Per cent, with the published figure in brackets; – is not measured here. F1 is the mean over the sample''s 3,914 sentences, and over the 555 short ones. They are part of the ptb training text, so a model trained there has read them, though never their trees. Ours: layers of 400/400/320, 6.8M parameters, 24.0 epochs in 136 minutes. Shen et al. (2019): layers of 1150/1150/400, 25M parameters, up to 1000 epochs. Their F1 is the mean of five runs, on section 23 and on WSJ10, and their recall is the best run''s. The baselines'' published F1 is second-hand: on section 23 from Kim et al. (2019) and a rerun of the authors'' scorer, and on WSJ10 not checked against a source.'
    hardware: AMD EPYC, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run.
  findings: |
    **The published result is not reproduced.** With the published builder, no layer beats right-branching trees on all the
    sentences. This model's phrases are in its last layer, which finds noun phrases far more often than those trees do. With
    the neutral builder it leads them by under a point, but that is the best of six rows, chosen on these same sentences.
