- commands: [python -m benchmarks.papers.trees]
  tables:
  - header: [Trees, F1, 'F1, ≤ 10 words', NP recall, PP recall, ADJP recall]
    rows:
    - ['layer 1, published builder', 23.5 (20.0), 40.3 (35.2), 16.0 (23.8), 24.4 (18.3), 30.7 (38.1)]
    - ['layer 2, published builder', 41.3 (47.7), 56.6 (65.1), 65.2 (61.4), 48.3 (55.4), 20.0 (46.2)]
    - ['layer 1, neutral builder', '14.8', '26.9', '10.8', '2.9', '24.4']
    - ['layer 2, neutral builder', '38.9', '55.5', '50.2', '74.6', '20.5']
    - [right-branching, 39.9 (39.9), 58.6 (56.6), '23.5', '41.9', '28.6']
    - [left-branching, 8.6 (8.7), 19.2 (19.6), '11.5', '4.6', '1.6']
    - [random, 18.4 (19.2), 32.4 (31.7), 23.3 (22.3), 19.2 (16.0), 23.1 (17.4)]
    - ['layer 3, published builder', – (36.6), – (54.0), – (57.5), – (47.2), – (44.8)]
    caption: 'Per cent, with the published figure in brackets; – is not measured here. F1 is the mean over the sample''s 3,914 sentences, and over the 555 short ones. They are part of the ptb training text, so a model trained there has read them, though never their trees. Ours: layers of 512/384, 7.3M parameters, 40.0 epochs in 97 minutes. Shen et al. (2019): layers of 1150/1150/400, 25M parameters, up to 1000 epochs. Their F1 is the mean of five runs, on section 23 and on WSJ10, and their recall is the best run''s. The baselines'' published F1 is second-hand: on section 23 from Kim et al. (2019) and a rerun of the authors'' scorer, and on WSJ10 not checked against a source.'
    hardware: AMD EPYC with AVX-512, 1 core, Linux x86_64, Python 3.11.7
  caveats: |
    Only seed 0 was run.
  findings: |
    **The published F1 is not reached.** With the published builder, the second layer beats right-branching trees by 1.4 points on
    all the sentences, and loses to them on the short ones. It finds noun phrases as often as the published model does. With the neutral
    builder, which has no bias to the right, it does not beat them. At these sizes, a lower perplexity has not brought better trees.
