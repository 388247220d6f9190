- commands: [python -m benchmarks.tasks --time-budget 5m]
  tables:
  - header: [wiki_toxic, Mean ROC-AUC, Macro F1]
    rows:
    - ['textblend, 5m budget', '0.978', '0.556']
    - [TF-IDF + logistic regression, '0.968', '0.545']
    caption: On the test split, seed 0.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  - header: [imdb, Spearman, Top-10% overlap]
    rows:
    - ['textblend, 5m budget', '0.815', '0.598']
    - [TF-IDF + ridge regression, '0.804', '0.582']
    caption: On the test split, seed 0.
    hardware: Intel Xeon at 2.0 GHz with AMX, 2 cores, Linux x86_64, Python 3.11.7
  caveats: |
    Measured with an [earlier version](#accuracy) of textblend. `THP_MEM_ALLOC_ENABLE=1` was set.
  findings: |
    Macro F1 on `wiki_toxic` is noisy, as its rarest label has six test rows. A fifth of the `imdb`
    reviews share the top rating, so a random order has a top-10% overlap of 0.2.
